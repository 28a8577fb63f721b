"""Whatever a user hands to ``audit``, as a corpus and a model with the same labels."""

import copy
from pathlib import Path
from typing import Any

import pandas as pd

from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import InputError, listing
from topicbounds.core.model import Factorization
from topicbounds.core.posterior import Posterior
from topicbounds.readers.models.alignment import align, relabelled
from topicbounds.readers.models.files import read_model
from topicbounds.readers.models.folders import stored_corpus
from topicbounds.readers.models.libraries import import_model
from topicbounds.readers.models.raw_texts import align_counted
from topicbounds.readers.restoring import restore_columns
from topicbounds.readers.texts import count_texts
from topicbounds.results.audit import Audit
from topicbounds.store.manifest import MANIFEST

_OURS = Factorization | Posterior | Audit


def gathered_inputs(
    source: Any, model: Any, text: str | None, terms: Any, data: Any
) -> tuple[Corpus | None, Factorization | None, Path | None]:
    """The counts, the user's model, and the folder whose refits may serve again."""
    if isinstance(source, _OURS) and model is None:
        source, model = None, source
    if isinstance(model, str | Path):
        model = read_model(model)
    if not isinstance(model, _OURS | None):
        source, model, data = *_imported(source, model, text, terms, data), None
    earlier = model.stored.path if isinstance(model, Audit) else model and model.labels.folder
    model = model.model if isinstance(model, Audit) else model
    if source is None and model is not None:
        model = relabelled(model, restore_columns(model.labels, data))
        source = getattr(model, "corpus", None) or (
            earlier and stored_corpus(earlier, model.labels)
        )
    else:
        source = _counted(source, model, text, terms, data)
    earlier = earlier if earlier and (earlier / MANIFEST).is_file() else None
    if source is None or model is None:
        return source, model and _point(model), earlier
    corpus, model = align_counted(source, _point(model))
    return corpus, model, earlier


def _imported(source: Any, model: Any, text: str | None, terms: Any, data: Any) -> tuple[Any, Any]:
    """Another library's model, and the counts unless the model has kept them."""
    if text is not None and isinstance(source, pd.DataFrame) and text in source:
        data = [source.drop(columns=text), data]
        source = source[text].fillna("").tolist()
    if hasattr(terms, "transform") and _is_texts(source):
        source = terms.transform(source)
    model = import_model(model, source, terms=terms, metadata=data)
    if isinstance(model, Posterior):
        return None, model
    return (None if _is_texts(source) else Corpus(source, terms=model.terms)), model


def _counted(source: Any, model: Any, text: str | None, terms: Any, data: Any) -> Corpus:
    if text is not None or _is_texts(source):
        return count_texts(source, model, text_column=text, metadata=data)
    if isinstance(source, str | Path):
        raise InputError("Read a file of counts with read_counts, or name its column of texts.")
    corpus = copy.copy(source) if isinstance(source, Corpus) else Corpus(source, terms=terms)
    corpus.labels = restore_columns(corpus.labels, data)
    return corpus


def _is_texts(source: Any) -> bool:
    if isinstance(source, pd.DataFrame):  # a table of counts has text in its first column at most
        return (
            any(each.kind == "O" for each in source.dtypes.iloc[1:])
            or source.get("text", pd.Series([0])).dtype.kind == "O"
        )
    first = next(iter(source), None) if isinstance(source, list | tuple | pd.Series) else None
    return isinstance(first, str)


def _point(model: object) -> Factorization:
    if not isinstance(model, Factorization | Posterior):
        raise InputError(
            f"A further fit must be a Factorization or a Posterior, not a {type(model).__name__}. "
            "Bring another library's with import_model, or read a file with read_model."
        )
    return model.mean() if isinstance(model, Posterior) else model


def with_terms_of(corpus: Corpus | None, fit: object) -> Factorization:
    """An added fit, with its terms in the corpus's order."""
    if corpus is None:
        raise InputError("Further fits can only be compared on the counts. Give those too.")
    model = _point(fit)
    aligned = align(corpus, model)[0]
    if lacking := set(corpus.terms) ^ set(aligned.terms):
        raise InputError(
            f"An added fit has other terms than the audit: {listing(sorted(lacking))}. Fit every "
            "model to the same counts."
        )
    places = {term: place for place, term in enumerate(aligned.terms)}
    topics = model.topics[:, [places[term] for term in corpus.terms]]
    return Factorization.trusted(model.shares, topics, model.labels)
