"""``audit``: take the user's inputs, refuse what cannot work, and hand the rest to an auditor."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from topicbounds.core.arrays import Array
from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import InputError, listing, require_count, suggestion
from topicbounds.core.labels import holds_names, index_ids
from topicbounds.core.metadata.columns import cell, column, numbers
from topicbounds.core.metadata.parsing import as_texts
from topicbounds.core.model import Factorization, Posterior, point_of
from topicbounds.core.pairing import is_id_name
from topicbounds.core.parallel import Execution, Progress, no_progress
from topicbounds.corrections.binding import AuditSpec, as_regressions, check_spec
from topicbounds.fit.ensemble import MOST_ADDED_UP_TO, EnsemblePlan
from topicbounds.fit.planning import CHOSEN, most_topics, planned
from topicbounds.readers.models.alignment import align, align_counted, relabelled
from topicbounds.readers.models.files import read_model
from topicbounds.readers.models.libraries import import_model, library_of
from topicbounds.readers.restoring import restore_columns
from topicbounds.readers.tables.metadata import listed, mark_codes
from topicbounds.readers.text.preparation import Preparation
from topicbounds.readers.texts import count_texts
from topicbounds.readers.vocabulary import words_of
from topicbounds.results.audit import Audit
from topicbounds.statistics.naming import NameClashError
from topicbounds.statistics.regression.formula import coded_in
from topicbounds.statistics.regression.specification import Regression
from topicbounds.store.folder import open_folder
from topicbounds.store.manifest import MANIFEST, Manifest
from topicbounds.store.stored_run import require_own_model, stored_corpus
from topicbounds.workflows.auditor import Auditor
from topicbounds.workflows.pipeline import made_up
from topicbounds.workflows.refitting import Refitting, chosen_topics, plan_in

_OURS = Factorization | Posterior | Audit


def audit(
    source: Any,
    regressions: Regression | str | Iterable[Regression | str],
    *,
    topics: int | None = None,
    model: Any = None,
    text: str | None = None,
    terms: Any = None,
    data: Any = None,
    errors: str | None = None,
    weights: str | None = None,
    where: str | None = None,
    time: str | None = None,
    unit: str | None = None,
    aggregate: str | None = None,
    names: Mapping[str, Any] | None = None,
    focus: str | Iterable[str] | None = None,
    contrast: str | Iterable[str] = (),
    predict: str | Iterable[str] = (),
    lengths: str | None = None,
    fits: Iterable[Any] = (),
    refits: int | None = None,
    nearby: Iterable[int] | None = None,
    sample: int | None = None,
    exact: bool = True,
    level: float | None = None,
    seed: int | None = None,
    out: str | Path | None = None,
    workers: int | None = None,
    executor: Any = None,
    progress: Progress = no_progress,
) -> Audit:
    """Does each coefficient hold, once the topic model's errors and ambiguity are allowed for?

    source: a DataFrame with a column of texts; a matrix of counts or a ``Corpus``; or a model.
    regressions: one or several, each a formula or a ``Regression``.
    topics: their number. By default it is the ``model``'s, or else it is chosen from the counts.
    model: your own fit, from scikit-learn, gensim, tomotopy or ``read_model``, as the reference in
        place of our consensus. An earlier ``Audit``, or a fit's folder, also lends its refits.
    text: the DataFrame's column of texts.
    terms: a matrix's terms, as a list or as the vectorizer or dictionary that made it.
    data: a DataFrame of further columns, with a row for each document; or a list of such tables.
        One with a column that ``coded()`` names, and a column ``id``, may lack uncoded documents.
    errors, weights, where, time, unit, aggregate, names: as for ``Regression``, for every formula.
        Errors that are not stated are chosen from the design.
    focus: the regressors to judge, or "all". The default is each regression's first.
    contrast: sums of coefficients to judge too, such as "x + x:z".
    predict: one or two columns, at whose values the outcome is predicted.
    lengths: for a model without its counts, the column with each document's number of words.
    fits: further fits of yours to the same counts, with any number of topics. None is dropped.
    refits: exactly how many independent fits to make. By default there are 24 or 48, and up to 96
        while a named coefficient is borderline.
    nearby: the other numbers of topics to fit; by default, a fifth fewer and a fifth more.
    sample: fit the topics to this many documents; by default, to about 8 million words at most.
    exact: whether to search the identified set, which is left out anyway if it would take long.
    level: of the intervals; by default, the first regression's.
    seed: of the refits and the searches; by default 0, or that of the earlier refits.
    out: the folder that keeps the work, where the same call continues it; by default temporary.
    workers, executor, progress: as for ``bounds``.

    Returns an ``Audit``, with the steps, an overall interval and a verdict for each coefficient.
    """
    options = {"errors": errors, "weights": weights, "where": where, "time": time, "unit": unit}
    asked = as_regressions(regressions, level, **options, aggregate=aggregate, names=names)
    columns = [x.strip() for each in _listed(predict) for x in each.split(",")]
    if len(columns) > 2 or len(set(columns)) < len(columns):
        raise InputError("Predictions are along one column or two.", see="--predict")
    spec = AuditSpec(asked, _listed(focus) or None, _listed(contrast), columns)
    execution = Execution(workers, executor, progress)
    lender = model  # an earlier audit's temporary folder lasts only as long as it does
    data = mark_codes(data, [columns for each in asked for columns in coded_in(each.formula)])
    corpus, model, earlier = gathered_inputs(source, lender, text, terms, data)
    words = None if lengths is None else _lengths(corpus, model, lengths)
    before = dict(Manifest.read(earlier).request.identity) if earlier else {}
    if model is not None and topics not in (None, len(model.topics)):
        raise InputError(
            f"The model has {len(model.topics)} topics, not {topics}. Give no number of topics.",
            see="--topics",
        )
    n_topics = len(model.topics) if model else topics
    if n_topics is not None:
        require_count("The number of topics in an audit", n_topics, least=2)
    if refits is not None:
        require_count("The number of refits", refits, least=0 if model else 1)
    most = MOST_ADDED_UP_TO if refits is None else refits
    if inherited := plan_in(before):
        seed = inherited.seed if seed is None else seed
        sample = inherited.sample if sample is None else sample
        if refits is None and "most refits" in before:  # an audit's choices hold for its next one
            refits, most = inherited.count, before["most refits"]
            nearby = inherited.nearby if nearby is None else nearby
    seed = seed or 0
    nearby = list(nearby) if isinstance(nearby, Iterable) else nearby
    require_count("The seed", seed, least=0)
    added = [_with_terms_of(corpus, each) for each in fits]
    if corpus and refits != 0:
        planned(corpus, n_topics or 2, refits, nearby, sample, seed)
    if model:
        check_spec(spec, model)
    else:
        assert corpus
        with suppress(NameClashError):  # which topic has a name is for the fit to say
            check_spec(spec, made_up(corpus, n_topics or min(most_topics(corpus.counts), 8)))
    with open_folder(out) as folder:
        require_own_model(folder)
        chosen, refitting = before.get(CHOSEN, ""), None
        if corpus and n_topics is None:
            n_topics, chosen = chosen_topics(folder, corpus, execution)
        assert n_topics
        plan = EnsemblePlan(int(n_topics), 0, (), None, int(seed))
        if corpus and refits != 0:
            plan = planned(corpus, int(n_topics), refits, nearby, sample, seed)
            refitting = Refitting(folder, corpus, plan, execution, earlier)
            if model and before.get("model") is None and refitting.has_as_consensus(model.topics):
                model = None
        most = plan.count if plan.sample else most
        parts = corpus, model, added, plan, refitting
        return Auditor(spec, *parts, most, bool(exact), chosen, folder, execution, words).run()


def _listed(names: str | Iterable[str] | None) -> Sequence[str]:
    return [names] if isinstance(names, str) else list(() if names is None else names)


def _lengths(corpus: Corpus | None, model: Factorization | None, name: Any) -> Array:
    if corpus or not model:
        raise InputError("The counts give the documents' lengths. State none.", see="--lengths")
    if not isinstance(name, str):
        raise InputError("lengths must be the name of a metadata column.")
    values = numbers(column(model.metadata, name))
    if (bad := ~values.between(1, 1e12) | (values % 1 != 0)).any():
        raise InputError(
            f"{cell(values[bad])}. A length is the whole number of words, one or more, that the "
            "model was given of a document.",
            see="--lengths",
        )
    if values.median() < 2:
        raise InputError(f"Most lengths in {name!r} are 1. Name the column of word counts.")
    return values.to_numpy(np.int64)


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
        corpus = _counted(source, model, text, terms, data)
        source, model = align_counted(corpus, point_of(model))
    return source, point_of(model), earlier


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


def _with_terms_of(corpus: Corpus | None, fit: Any) -> Factorization:
    """An added fit, with its terms in the corpus's order."""
    if corpus is None:
        raise InputError("Further fits can only be compared on the counts. Give those too.")
    model = point_of(fit)
    terms = align(corpus, model)[0].terms
    if lacking := set(corpus.terms) ^ set(terms):
        raise InputError(
            f"An added fit has other terms than the audit: {listing(sorted(lacking))}. Fit every "
            "model to the same counts."
        )
    topics = model.topics[:, pd.Index(terms).get_indexer(pd.Index(corpus.terms))]
    return Factorization.trusted(model.shares, topics, model.labels)
