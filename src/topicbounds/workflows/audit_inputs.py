"""Whatever a user hands to ``audit``, as a corpus and a model with the same labels."""

from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import InputError, listing, suggestion
from topicbounds.core.labels import holds_names, index_ids
from topicbounds.core.metadata.parsing import as_texts
from topicbounds.core.model import Factorization
from topicbounds.core.pairing import is_id_name
from topicbounds.core.posterior import Posterior, point_of
from topicbounds.readers.models.alignment import align, relabelled
from topicbounds.readers.models.files import read_model
from topicbounds.readers.models.folders import stored_corpus
from topicbounds.readers.models.libraries import import_model, library_of
from topicbounds.readers.models.raw_texts import align_counted
from topicbounds.readers.restoring import restore_columns
from topicbounds.readers.tables.metadata import listed
from topicbounds.readers.text.preparation import Preparation
from topicbounds.readers.texts import count_texts
from topicbounds.readers.vocabulary import words_of
from topicbounds.results.audit import Audit
from topicbounds.store.manifest import MANIFEST

_OURS = Factorization | Posterior | Audit


def gathered_inputs(
    source: Any, model: Any, text: str | None, terms: Any, data: Any
) -> tuple[Corpus | None, Factorization | None, Path | None]:
    """The counts, the user's model, and the folder whose refits may serve again."""
    foreign = library_of(source) and not hasattr(source, "__iter__")  # not a gensim corpus
    if model is None and (isinstance(source, _OURS) or foreign):
        source, model = None, source
    if isinstance(source, pd.Series) and source.index.equals(getattr(data, "index", None)):
        source = source.tolist()  # a column of the data, so their rows agree
    if isinstance(model, str | Path):
        model = read_model(model)
    if not isinstance(model, _OURS | None):
        source, model = _imported(source, model, text, terms, data)
        text = terms = data = None
    earlier = model.stored.path if isinstance(model, Audit) else model and model.labels.folder
    model = model.model if isinstance(model, Audit) else model
    if source is None and model is not None:
        source = getattr(model, "corpus", None)
        source = source or (earlier and stored_corpus(earlier, model.labels))
    earlier = earlier if earlier and (earlier / MANIFEST).is_file() else None
    if model is None:
        return _counted(source, model, text, terms, data), None, earlier
    if source is None or getattr(source, "labels", None) is model.labels:  # they are paired
        model = relabelled(model, restore_columns(model.labels, data))
        source = source and source.replacing(labels=model.labels)
    else:
        source, model = align_counted(_counted(source, model, text, terms, data), _point(model))
    return source, _point(model), earlier


def _imported(source: Any, model: Any, text: str | None, terms: Any, data: Any) -> tuple[Any, Any]:
    """Another library's model, and the counts unless the model has kept them."""
    if source is None and library_of(model) != "tomotopy":
        raise InputError("This model keeps no counts. Give those first, and the model as model=.")
    counts_itself = hasattr(model, "steps") or library_of(model) == "tomotopy"
    counts, rows = _rows(source, text, None if counts_itself else terms, data)
    if _is_texts(counts) and not counts_itself and library_of(model):
        if isinstance(counts[0], str):
            raise InputError(
                "This model cannot count raw texts. Give its vectorizer as terms, or give the "
                "matrix, bags of words or lists of tokens that it was fitted to."
            )
        counts = count_texts(counts, Preparation(tokenized=True))
    model = import_model(model, counts, terms=terms, **rows)
    if isinstance(model, Posterior) or counts is None:
        return None, model
    if _is_texts(counts):
        return count_texts(pd.Series(counts, rows["documents"]), model), model
    try:
        return Corpus(counts, rows["documents"], model.terms), model
    except InputError:
        raise InputError(
            "An audit needs word counts, and this model was fitted to weights such as tf-idf. Give "
            "the counts of the same terms, with model=import_model(...)."
        ) from None


def _counted(source: Any, model: Any, text: str | None, terms: Any, data: Any) -> Corpus:
    if (text is not None or _is_texts(source)) and not hasattr(terms, "transform"):
        if terms is not None:
            model = Preparation(vocabulary=tuple(words_of(terms, [])), stem=False, stop_words=())
        return count_texts(source, model, text_column=text, metadata=data)
    counts, rows = _rows(source, text, terms, data)
    corpus = counts if isinstance(counts, Corpus) else Corpus(counts, rows["documents"], terms)
    labels = restore_columns(corpus.labels, rows["metadata"], rows["id_column"])
    return corpus.replacing(labels=labels)


def _rows(source: Any, text: str | None, terms: Any, data: Any) -> tuple[Any, dict[str, Any]]:
    """The counts, or the texts where ``terms`` cannot count them; and their ids and metadata."""
    if isinstance(source, str | Path):
        raise InputError(
            "Read a file of counts with read_counts. For a file of texts, name their column, and "
            "beside another library's objects give it as a DataFrame."
        )
    frame, tables = data, listed(data)
    index = index_ids(source) if isinstance(source, pd.Series) else None
    if own := isinstance(source, pd.DataFrame) and (text is not None or _is_texts(source)):
        if (name := text or "text") not in source:
            raise InputError(f"There is no column {name!r} of texts. {suggestion(name, source)}")
        frame, source = source.drop(columns=name), source[name]
        tables.insert(0, frame)
    if own or _is_texts(source):
        blank: Any = "" if any(isinstance(each, str) for each in source) else []
        source = [x if isinstance(x, str | list | tuple | np.ndarray) else blank for x in source]
        source = terms.transform(source) if hasattr(terms, "transform") else source
    named = index is not None or isinstance(source, Corpus | pd.DataFrame | None)
    column, ids = (None, index) if named else _ids(frame, source, own)
    return source, {"documents": ids, "metadata": tables, "id_column": column}


def _ids(frame: Any, counts: Any, own: bool) -> tuple[str | None, list[str] | None]:
    """The column of ids that names the rows of the counts, in a frame that has one for each."""
    size = counts.shape[0] if hasattr(counts, "shape") else getattr(counts, "__len__", int)()
    if not isinstance(frame, pd.DataFrame) or len(frame) != size:
        return None, None
    columns = {x: frame[x] for x in frame.columns if isinstance(x, str) and is_id_name(x)}
    if holds_names(frame.index):
        columns = {frame.index.name: frame.index} | columns
    for name, values in columns.items():
        ids = as_texts(values)
        # Beside a bare matrix, ids from 0 may be its row numbers, which the join checks.
        if len({*ids} - {""}) == size and (own or set(ids) != set(map(str, range(size)))):
            return name, ids
    return None, None


def _is_texts(source: Any) -> bool:
    """Raw, or as lists of tokens. A table of counts has text in its first column at most."""
    if isinstance(source, pd.DataFrame):
        first = 0 if "text" in source or source.shape[1] == 1 else 1
        return any(each.kind == "O" for each in source.dtypes.iloc[first:])
    if not isinstance(source, list | tuple | pd.Series):
        return False
    cells = (x[0] if isinstance(x, list | tuple | np.ndarray) and len(x) else x for x in source)
    return any(isinstance(each, str) for each in islice(cells, 1000))


def _point(model: object) -> Factorization:
    if not isinstance(model, Factorization | Posterior):
        raise InputError(
            f"A further fit must be a Factorization or a Posterior, not a {type(model).__name__}. "
            "Bring another library's with import_model, or read a file with read_model."
        )
    return point_of(model)


def with_terms_of(corpus: Corpus | None, fit: object) -> Factorization:
    """An added fit, with its terms in the corpus's order."""
    if corpus is None:
        raise InputError("Further fits can only be compared on the counts. Give those too.")
    model = _point(fit)
    terms = align(corpus, model)[0].terms
    if lacking := set(corpus.terms) ^ set(terms):
        raise InputError(
            f"An added fit has other terms than the audit: {listing(sorted(lacking))}. Fit every "
            "model to the same counts."
        )
    topics = model.topics[:, pd.Index(terms).get_indexer(pd.Index(corpus.terms))]
    return Factorization.trusted(model.shares, topics, model.labels)
