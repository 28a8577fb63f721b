"""``audit``: take the user's inputs, refuse what cannot work, and hand the rest to an auditor."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.corpus import Corpus
from topicbounds.core.driver import Execution
from topicbounds.core.errors import InputError, require_count
from topicbounds.core.metadata.columns import cell, column, numbers
from topicbounds.core.model import Factorization
from topicbounds.core.parallel import Progress, no_progress
from topicbounds.corrections.binding import AuditSpec, as_regressions, check_spec
from topicbounds.fit.ensemble import MOST_ADDED_UP_TO, EnsemblePlan
from topicbounds.fit.number_of_topics import CHOSEN, most_topics
from topicbounds.readers.tables.metadata import mark_codes
from topicbounds.results.audit import Audit
from topicbounds.statistics.naming import NameClashError
from topicbounds.statistics.regression.formula import coded_in
from topicbounds.statistics.regression.specification import Regression
from topicbounds.store.fits import require_own_model
from topicbounds.store.folder import open_folder
from topicbounds.store.manifest import Manifest
from topicbounds.workflows.audit_inputs import gathered_inputs, with_terms_of
from topicbounds.workflows.auditor import Auditor
from topicbounds.workflows.pipeline import Question, validate
from topicbounds.workflows.refitting import Refitting, chosen_topics, plan_in, planned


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
    validate(Question(asked, spec.focus, seed=seed))
    added = [with_terms_of(corpus, each) for each in fits]
    if corpus and refits != 0:
        planned(corpus, n_topics or 2, refits, nearby, sample, seed)
    if model:
        check_spec(spec, model)
    else:
        with suppress(NameClashError):  # which topic has a name is for the fit to say
            check_spec(spec, _made_up(corpus, n_topics))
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
            if refitting.has_earlier_consensus and before.get("model") is None:
                model = None  # it is that consensus
        most = plan.count if plan.sample else most
        parts = corpus, model, added, plan, refitting
        return Auditor(spec, *parts, most, bool(exact), chosen, folder, execution, words).run()


def _listed(names: str | Iterable[str] | None) -> Sequence[str]:
    return [names] if isinstance(names, str) else list(names or ())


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


def _made_up(corpus: Corpus | None, n_topics: int | None) -> Factorization:
    """A model of the right shape, so that no mistake in a question waits on a fit."""
    assert corpus
    rng, size = np.random.default_rng(0), n_topics or min(most_topics(corpus.counts), 8)
    shares = rng.dirichlet(np.ones(size), len(corpus.documents))
    topics = rng.dirichlet(np.ones(len(corpus.terms)), size)
    return Factorization.trusted(shares, topics, corpus.labels)
