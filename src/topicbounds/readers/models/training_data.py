"""The counts behind an imported model, for libraries that keep its topics but not its shares."""

import copy
from dataclasses import replace
from typing import Any

from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import InputError, listing
from topicbounds.core.labels import make_labels
from topicbounds.core.metadata.parsing import as_text
from topicbounds.core.posterior import Posterior
from topicbounds.readers.models.alignment import with_terms
from topicbounds.readers.vocabulary import name_terms


def model_terms(own: Any, given: Any, n_terms: int) -> tuple[str, ...] | None:
    """The terms that were given, or else the model's own. They may rename, but not reorder."""
    if given is None:
        return None if own is None else make_labels((0, n_terms), (), own).terms
    names = make_labels((0, n_terms), (), name_terms(None, given, (0, n_terms))[0]).terms
    if own is not None and set(names) == set(own) and names != tuple(own):
        raise InputError(
            f"The terms given ({listing(names, 3)}) are the model's own ({listing(own, 3)}) in "
            "another order. Leave them out."
        )
    return names


def training_corpus(data: Any, terms: tuple[str, ...] | None, documents: Any, width: int) -> Corpus:
    """The data as a corpus whose columns are the model's ``width`` terms, in its order."""
    require_data(data)
    corpus = data if isinstance(data, Corpus) else Corpus(data, documents)
    if corpus is data and documents is not None:
        corpus = _renamed(corpus, list(map(as_text, documents)))
    paired = with_terms(corpus, terms or tuple(map(str, range(width))))
    if corpus is not data and not hasattr(data, "columns"):  # its columns are the model's own
        paired.labels = replace(paired.labels, notes=corpus.notes)
    return paired


def require_data(data: Any) -> None:
    if data is None:
        raise InputError(
            "The model keeps no shares. Pass the counts that it was fitted to as data."
        )


def _renamed(corpus: Corpus, ids: list[str]) -> Corpus:
    """Ids may be given for the rows of the original matrix, or for those that have words."""
    labels = corpus.labels
    if len(ids) == len(labels.documents) + len(labels.dropped):
        ids = [ids[row] for row in corpus.input_rows]
    if tuple(ids) == labels.documents:
        return corpus
    if not labels.positional:
        raise InputError("The Corpus has ids of its own, and others were given. Leave those out.")
    corpus = copy.copy(corpus)
    names = make_labels((len(labels.documents), 0), ids, ()).documents
    metadata = labels.metadata.set_axis(list(names)) if len(labels.metadata) else labels.metadata
    corpus.labels = replace(labels, documents=names, metadata=metadata, positional=False)
    return corpus


def weighed(posterior: Posterior, corpus: Corpus, fitted_tokens: float) -> Posterior:
    """With its counts. Topic parameters add up to the tokens, which exposes a fit to tf-idf."""
    posterior, tokens = replace(posterior, corpus=corpus), corpus.lengths.sum()
    if 0.8 < fitted_tokens / tokens < 1.25:
        return posterior
    warning = (
        f"The topics carry the weight of {fitted_tokens:,.0f} tokens but the data has {tokens:,}. "
        "If the model was fitted to tf-idf weights or other documents, or stopped early, its "
        "posterior draws do not describe these counts."
    )
    return replace(posterior, warnings=(warning,))
