"""Take over a fit of scikit-learn, gensim or tomotopy. None of those is imported here."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from topicbounds.core.arrays import normalize_rows
from topicbounds.core.corpus import Corpus, as_matrix, split_ids
from topicbounds.core.errors import InputError, listing
from topicbounds.core.labels import holds_names, make_labels, with_ids
from topicbounds.core.metadata.parsing import as_texts
from topicbounds.core.model import Factorization, Model, Posterior
from topicbounds.readers.files import decoding
from topicbounds.readers.models.alignment import from_dirichlet, relabelled, with_terms
from topicbounds.readers.tables.metadata import Keys, Metadata, attach
from topicbounds.readers.vocabulary import name_terms, words_of

_POINT_MODELS = ("CTModel", "DMRModel", "GDMRModel", "SLDAModel")
_NO_DATA = "The model keeps no shares. Pass the counts that it was fitted to as data."


def import_model(
    model: Any,
    data: Any = None,
    *,
    terms: Any = None,
    documents: Iterable[object] | None = None,
    metadata: Metadata = None,
    id_column: str | None = None,
    draws: int = 200,
    seed: int = 0,
    join: Keys = (),
    encoding: str | None = None,
) -> Model:
    """Take over a model of D documents, K topics and V terms, leaving the object unchanged.

    model: scikit-learn's fitted LatentDirichletAllocation or NMF, or a Pipeline with one of them;
        gensim's LdaModel; or tomotopy's LDAModel.
    data: what it was fitted to: a D x V matrix, a Corpus, a gensim corpus, or a Pipeline's texts.
        tomotopy needs none, but its token lists show which empty documents it dropped.
    terms: a list, dict, gensim Dictionary or fitted vectorizer, if the model has no names for them.
    documents: the D ids; by default those of the data, or else row numbers from 0.
    metadata, id_column, join, encoding: as for `read_counts`.
    draws, seed: the number of posterior draws, and their seed.

    Returns a ``Posterior`` for LDA, with the library's estimate as ``own_fit`` and the counts as
    ``corpus``. Other models have no Dirichlet posterior, and give a ``Factorization``.
    """
    importer, *classes = _LIBRARIES.get(library_of(model), (None,))
    if not _is(model, *classes) or _is(model, "AuthorTopicModel"):
        raise InputError(
            f"A {type(model).__name__} cannot be imported. Give scikit-learn's "
            "LatentDirichletAllocation, NMF or Pipeline, gensim's LdaModel or tomotopy's "
            "LDAModel; for files use read_model, and for two matrices Factorization."
        )
    with decoding(encoding):
        fit = importer(model, data, terms, documents)
        fit = relabelled(fit, attach(fit.labels, metadata, id_column, join))
    return replace(fit, draws=draws, seed=seed) if isinstance(fit, Posterior) else fit


def library_of(model: object) -> str:
    """The package that made a fitted model, if it is one that we import from."""
    packages = (kind.__module__.split(".")[0] for kind in type(model).__mro__)
    return next((each for each in packages if each in _LIBRARIES), "")


def _from_scikit_learn(model: Any, data: Any, terms: Any, documents: Any) -> Model:
    steps = [step for _, step in getattr(model, "steps", [("", model)]) if hasattr(step, "fit")]
    fitters = [at for at, step in enumerate(steps) if _is(step, "LatentDirichletAllocation", "NMF")]
    if len(fitters) != 1:
        names = listing(type(step).__name__ for step in steps)
        raise InputError(f"A Pipeline must have one LatentDirichletAllocation or NMF, not {names}.")
    model, before = steps[fitters[0]], steps[: fitters[0]]
    if not hasattr(model, "components_"):
        raise InputError("The model has not been fitted. Call its fit method first.")
    if data is None:
        raise InputError(_NO_DATA)
    own = getattr(model, "feature_names_in_", None)
    if before:
        data, own, documents = _through(before, data, documents)
    terms = _model_terms(own, terms, model.components_.shape[1])
    model = copy.copy(model)
    vars(model).pop("feature_names_in_", None)  # paired here; it would warn of bare counts
    if _is(model, "NMF"):
        return _from_nmf(model, data, terms, documents)
    topics, eta = model.components_, model.topic_word_prior_
    corpus = _training_corpus(data, terms, documents)
    shares = model.transform(corpus.counts, normalize=False)
    fit = from_dirichlet(shares, topics, corpus.labels, "scikit-learn", model.doc_topic_prior_, eta)
    return _weighed(fit, corpus, (topics - eta).sum())


def _from_nmf(model: Any, data: Any, terms: Any, documents: Any) -> Factorization:
    """W H with rows scaled to sum to one: the scale of each row of H moves into W."""
    components = model.components_
    corpus, values = _weights(data, terms, documents)
    sizes = components.sum(axis=1, dtype=np.float64)
    weights = model.transform(values.astype(components.dtype)) * sizes
    if not (used := weights.sum(axis=1) > 0).any():
        raise InputError("The fit gives no document any weight. Pass what it was fitted to.")
    labels = corpus.labels.keeping(used)
    if lost := listing(np.array(corpus.documents)[~used]):
        labels = labels.noting(f"Left out because the fit gives them no weight: {lost}.")
    if not sizes.all():
        empty = listing(np.flatnonzero(sizes == 0))
        labels = labels.noting(f"Empty components were left out, and the rest renumbered: {empty}.")
    if (values.data != np.rint(values.data)).any():
        labels = labels.noting(
            "The NMF was fitted to weights such as tf-idf, so its shares and topics describe "
            "those weights, not word probabilities."
        )
    shares, topics = weights[used][:, sizes > 0], components[sizes > 0]
    return Factorization.trusted(normalize_rows(shares), normalize_rows(topics), labels)


def _weights(data: Any, terms: Any, documents: Any) -> tuple[Corpus, Any]:
    """The data's labels and values. The values need not be counts, which a Corpus requires."""
    if isinstance(data, Corpus):
        corpus = _training_corpus(data, terms, documents)
        return corpus, corpus.counts
    columns = None
    if isinstance(data, pd.DataFrame):
        data, ids = split_ids(data)
        documents, columns = ids if documents is None else documents, data.columns
    values = sparse.csr_array(as_matrix(data), dtype=np.float64, copy=True)
    if columns is None and values.shape[1] == len(terms):
        columns = terms
    values.sum_duplicates()
    if not (np.isfinite(values.data) & (values.data >= 0)).all():
        raise InputError("The data has negative or missing values. Pass what NMF was fitted to.")
    # Numbering the entries lets them follow the corpus's choice and order of rows and columns.
    places = values.copy()
    places.data = np.where(values.data > 0, np.arange(1, values.nnz + 1), 0)
    corpus = _training_corpus(Corpus(places, documents, columns), terms, None)
    chosen = corpus.counts.astype(np.float64)
    chosen.data = values.data[corpus.counts.data - 1]
    return corpus, chosen


def _through(steps: list[Any], data: Any, documents: Any) -> tuple[Any, Any, Any]:
    """The data as the topic model saw it, the names of its columns, and the documents' ids."""
    counted = isinstance(data, Corpus) or sparse.issparse(data)
    if counted and any(hasattr(step, "build_analyzer") for step in steps):
        raise InputError("This Pipeline counts the words itself. Pass its texts as data.")
    if documents is None and isinstance(data, pd.Series | pd.DataFrame):
        documents = data.index if holds_names(data.index) else None
    names = None
    try:
        for step in steps:
            data, has_names = step.transform(data), hasattr(step, "get_feature_names_out")
            names = step.get_feature_names_out(names) if has_names else None
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"The Pipeline cannot transform the data ({error}). Pass what it was fitted to."
        ) from None
    return data, names, documents


def _is(step: Any, *names: str) -> bool:
    """MiniBatchNMF shares a base class with NMF."""
    kinds = {kind.__name__.removeprefix("_Base") for kind in type(step).__mro__}
    return bool(kinds & set(names))


def _from_gensim(model: Any, data: Any, terms: Any, documents: Any) -> Posterior:
    topics, width = model.state.get_lambda(), model.num_terms
    named = type(model.id2word).__name__ != "FakeDict"
    own = [model.id2word[number] for number in range(width)] if named else None
    if data is None:
        raise InputError(_NO_DATA)
    if not (isinstance(data, Corpus) or hasattr(data, "shape")):
        data = _from_bags(data, width)
    corpus = _training_corpus(data, _model_terms(own, terms, width), documents)
    lists = corpus.counts.tolil()
    bags = [list(zip(*row, strict=True)) for row in zip(lists.rows, lists.data, strict=True)]
    # Inference starts from random values, and would advance the user's generator.
    seeded = copy.copy(model)
    seeded.random_state = np.random.RandomState(0)
    shares = seeded.inference(bags)[0]
    posterior = from_dirichlet(shares, topics, corpus.labels, "gensim", model.alpha, model.eta)
    return _weighed(posterior, corpus, model.state.sstats.sum(dtype=float))


def _from_bags(bags: Any, width: int) -> sparse.csr_array:
    try:
        rows = [np.array(bag, dtype=float).reshape(-1, 2) for bag in bags]
        numbers, counts = np.concatenate(rows).T
        documents = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
        return sparse.csr_array((counts, (documents, numbers.astype(int))), (len(rows), width))
    except (TypeError, ValueError):
        raise InputError(
            "The data must be the model's own corpus: a list of (term number, count) pairs for "
            "each document, as from Dictionary.doc2bow."
        ) from None


def _from_tomotopy(model: Any, data: Any, terms: Any, documents: Any) -> Model:
    kind = type(model).__name__
    if kind != "LDAModel" and kind not in _POINT_MODELS:
        raise InputError(f"tomotopy's {kind} is not supported. Use LDAModel, or two matrices.")
    if int(model.tw) != 0:
        raise InputError("The model weights its terms. Fit it to counts, with tw=TermWeight.ONE.")
    if not model.global_step:
        raise InputError("The model has not been trained. Call its train method first.")
    if terms is not None and not set(model.used_vocabs) <= set(words_of(terms, [])):
        raise InputError(
            f"tomotopy names its own terms ({listing(model.used_vocabs, 3)}), and others were "
            "given. Leave them out."
        )
    docs = list(model.docs)
    words = [np.asarray(x.words)[np.asarray(x.topics) >= 0] for x in docs]  # -1 is for removed ones
    added, names = _added(data, len(docs)), None if documents is None else list(documents)
    if sum(added) != len(docs) or len(added if names is None else names) != len(added):
        raise InputError(
            f"The model holds {len(docs):,} documents, not {len(names or added):,}. tomotopy drops "
            "empty ones: pass every token list, the empty ones too, as data."
        )
    rows, terms = np.flatnonzero(added).repeat(list(map(len, words))), list(model.used_vocabs)
    cells = np.ones(len(rows)), (rows, np.concatenate(words))
    corpus = Corpus(sparse.csr_array(cells, (len(added), len(terms))), names, terms)
    point = kind in _POINT_MODELS
    kept = (doc for doc, own in zip(docs, words, strict=True) if len(own))
    shares = [doc.get_topic_dist(normalize=point) for doc in kept]
    topics = [model.get_topic_word_dist(topic, normalize=point) for topic in range(model.k)]
    if point:
        return relabelled(Factorization(shares, topics), corpus.labels)
    fit = from_dirichlet(shares, topics, corpus.labels, "tomotopy", model.alpha, model.eta)
    return replace(fit, corpus=corpus)


def _added(data: Any, held: int) -> list[bool]:
    """Which of the user's documents, as token lists or counts, tomotopy took in."""
    if isinstance(data, Corpus) or getattr(data, "ndim", 1) == 2:
        corpus = data if isinstance(data, Corpus) else Corpus(data)
        rows = len(corpus.labels.with_dropped)
        return [True] * rows if rows == held else np.isin(range(rows), corpus.input_rows).tolist()
    return [True] * held if data is None else [len(tokens) > 0 for tokens in data]


def _model_terms(own: Any, given: Any, n_terms: int) -> tuple[str, ...]:
    """The terms given, or else the model's own or numbers. They may rename, but not reorder."""
    chosen = own if given is None else name_terms(None, given, (0, n_terms), [])
    names = make_labels((0, n_terms), (), chosen).terms
    if own is not None and set(names) == set(own) and names != tuple(own):
        raise InputError(
            f"The terms given ({listing(names, 3)}) are the model's own ({listing(own, 3)}) in "
            "another order. Leave them out."
        )
    return names


def _training_corpus(data: Any, terms: tuple[str, ...], documents: Any) -> Corpus:
    """The data as a corpus whose columns are the model's terms, in its order."""
    corpus = data if isinstance(data, Corpus) else Corpus(data, documents)
    if corpus is data and documents is not None:
        corpus = _renamed(corpus, as_texts(documents))
    paired = with_terms(corpus, terms)
    if corpus is not data and not hasattr(data, "columns"):  # its columns are the model's own
        paired.labels = replace(paired.labels, notes=corpus.notes)
    return paired


def _renamed(corpus: Corpus, ids: list[str]) -> Corpus:
    """Ids may be given for the rows of the original matrix, or for those that have words."""
    labels = corpus.labels
    kept = [ids[row] for row in corpus.input_rows] if len(ids) == len(labels.with_dropped) else ids
    if tuple(kept) == labels.documents:
        return corpus
    if not labels.positional:
        raise InputError("The Corpus has ids of its own, and others were given. Leave those out.")
    return corpus.replacing(labels=with_ids(labels, ids))


def _weighed(posterior: Posterior, corpus: Corpus, fitted_tokens: float) -> Posterior:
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


_LIBRARIES: dict[str, tuple] = {  # the importer, and its classes; their subclasses count too
    "sklearn": (_from_scikit_learn, "LatentDirichletAllocation", "NMF", "Pipeline"),
    "gensim": (_from_gensim, "LdaModel"),
    "tomotopy": (_from_tomotopy, "LDAModel"),
}
