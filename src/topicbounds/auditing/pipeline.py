"""``audit``: refit, search the exact range, correct the estimates, and keep it all in a folder."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from topicbounds.auditing.equations import Equation, as_regressions, bind_equations
from topicbounds.auditing.estimates import Estimation
from topicbounds.auditing.exact_ranges import keep_their_names, search_draw, search_reference
from topicbounds.auditing.matching import match_topics
from topicbounds.auditing.overfitting import Halving, is_prone
from topicbounds.auditing.refits import DRAWS, Fit, Refitting, nearby_sizes
from topicbounds.auditing.result import Audit
from topicbounds.auditing.steps import ADDED, OWN_MODEL, Roster, Steps
from topicbounds.auditing.stored import (
    DRAW,
    EQUIVALENT,
    HALVES,
    MOST_COUNTS_STORED,
    StoredAudit,
    estimate_names,
    fit_names,
    identify_refits,
)
from topicbounds.auditing.unbiased import Words
from topicbounds.core.arrays import Array
from topicbounds.core.corpus import Corpus
from topicbounds.core.driver import Execution, complete
from topicbounds.core.errors import Caution, InputError, listing, require_count
from topicbounds.core.memory import require_memory
from topicbounds.core.model import Factorization
from topicbounds.core.parallel import Progress, Stream, no_progress, task_rng
from topicbounds.core.posterior import Posterior
from topicbounds.fit.usage import dead_topic_warnings
from topicbounds.readers.models.alignment import align
from topicbounds.statistics.regression.specification import Regression
from topicbounds.store.files import fingerprint, read_arrays
from topicbounds.store.fits import keep_model, require_own_model
from topicbounds.store.folder import RunFolder, open_folder
from topicbounds.store.manifest import AUDIT, Outcome, identify_counts, identify_method
from topicbounds.store.stored_run import record_request
from topicbounds.workflows.pipeline import Question, validate, validate_for

REFITS = 6
MOST_REFITS = 1_000


def audit(
    source: Corpus | Factorization | Posterior,
    regressions: Regression | str | Iterable[Regression | str],
    *,
    topics: int | None = None,
    model: Factorization | Posterior | Audit | None = None,
    fits: Iterable[Factorization | Posterior] = (),
    focus: str | Iterable[str] | None = None,
    refits: int | None = None,
    nearby: Iterable[int] | None = None,
    sample: int | None = None,
    exact: bool = True,
    level: float | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    workers: int | None = None,
    executor: Any = None,
    progress: Progress = no_progress,
) -> Audit:
    """Does each coefficient hold, once the topic model's errors and ambiguity are allowed for?

    source: the counts; or a model alone, for which only the usual estimate and the exact range
        can be found.
    regressions: one or several, each a ``Regression`` or a formula. Errors default to HC1.
    topics: their number. With a ``model`` it is the model's.
    model: your own fit to these counts, as the reference in place of our best one; or an earlier
        ``Audit`` of them, whose reference and refits then serve again.
    fits: further fits of yours to the same counts, with any number of topics. None is dropped.
    focus: the regressors to audit, or "all". The default is each regression's first.
    refits: how many independent fits to make with this number of topics; by default, 6.
    nearby: the other numbers of topics to fit; by default, a fifth fewer and a fifth more.
    sample: fit the topics to this many documents, drawn at random. Estimates use them all.
    exact: whether to search for the exact range, which is slow with very many topics.
    level: of the intervals; by default, the first regression's.
    seed: of the refits and the searches.
    out: the folder that keeps the work, where the same call continues it; by default temporary.
    workers, executor, progress: as for ``bounds``.

    Returns an ``Audit``, with the steps, an overall interval and a verdict for each coefficient.
    """
    earlier, execution = None, Execution(workers, executor, progress)
    if isinstance(model, Audit):
        earlier, model = model.stored, model.model
        if earlier.has_counts and (refits, nearby, sample) == (None, None, None):
            refits, nearby, sample = earlier.plan.count, earlier.plan.nearby, earlier.plan.sample
    refits = REFITS if refits is None else refits
    corpus, model = _aligned(source, model)
    n_topics = _number_of_topics(topics, model)
    plan = _refitting(corpus, model is not None, n_topics, refits, nearby, sample, seed)
    if corpus and earlier and not earlier.has_own_model:
        # Other refits would have another best fit, and so other numbers for the topics.
        model = None if earlier.has_refits_of(corpus.counts, plan) else model
    request = _Request(
        corpus=corpus,
        model=model,
        added=[_with_terms_of(corpus, each) for each in fits],
        regressions=as_regressions(regressions, level),
        focus=focus if focus is None or isinstance(focus, str) else list(focus),
        plan=plan,
        exact=bool(exact),
    )
    request.validate(execution)
    with open_folder(out) as folder:
        return _Auditor(request, folder, execution, earlier).run()


@dataclass(frozen=True, eq=False, kw_only=True)
class _Request:
    corpus: Corpus | None
    model: Factorization | None
    added: Sequence[Factorization]
    regressions: Sequence[Regression]
    focus: str | list[str] | None
    plan: Refitting
    exact: bool

    @property
    def given(self) -> list[tuple[str, Factorization]]:
        """The user's fits that get corrected estimates."""
        own = [(OWN_MODEL, self.model)] if self.model and self.corpus else []
        return own + [(ADDED, each) for each in self.added]

    def validate(self, execution: Execution) -> None:
        """Refuse what cannot work, before any fit is made."""
        question = Question(self.regressions, self.focus, seed=self.plan.seed)
        validate(question, execution)
        if self.model:
            bind_equations(self.regressions, self.model, self.focus, None)
        if self.corpus is None:
            return
        (documents, terms), sizes = self.corpus.counts.shape, self.plan.sizes
        each_task = 24.0 * documents * max([self.plan.n_topics, *sizes])
        require_memory(
            each_task * min(execution.local_workers, len(sizes)) + 4.0 * DRAWS * sum(sizes) * terms,
            f"{len(sizes)} refits of {self.plan.n_topics} topics to {documents:,} documents",
            "Ask for fewer refits, topics or workers.",
        )
        if self.model is None:
            validate_for(self.corpus, self.plan.n_topics, int(self.exact), question, execution)

    def identity(self) -> dict[str, Any]:
        model = self.model and fingerprint(self.model.shares, self.model.topics)
        added = [fingerprint(each.topics) for each in self.added]
        return {
            **identify_method(AUDIT, model=model),
            **(identify_counts(self.corpus.counts) if self.corpus else {"counts": None}),
            **identify_refits(self.plan, self.exact),
            "added fits": added,
        }


@dataclass(frozen=True, eq=False)
class _Auditor:
    request: _Request
    folder: RunFolder
    execution: Execution
    earlier: StoredAudit | None

    def run(self) -> Audit:
        request, folder, corpus = self.request, self.folder, self.request.corpus
        require_own_model(folder)
        folder.claim(request.identity())
        fits = self._refits()
        given = [(kind, len(each.topics)) for kind, each in request.given]
        roster = Roster.of(request.plan, [each.gains for each in fits], given)
        best = None if roster.best is None else fits[roster.best]
        reference = request.model or self._as_model(best)
        lengths = corpus.lengths if corpus else None
        equations = bind_equations(request.regressions, reference, request.focus, lengths)
        counts = corpus.counts if corpus and corpus.counts.nnz <= MOST_COUNTS_STORED else None
        record_request(folder, {}, reference.labels, equations, counts=counts)
        keep_model(folder, reference)
        fits += self._given_fits(best, len(fits))
        runs = self._search(equations, reference, best) if request.exact else ()
        stored = StoredAudit(folder.path, folder.manifest, folder.keep_alive)
        steps = Steps.of(equations, reference, *(stored.run(x, runs) for x in (EQUIVALENT, DRAW)))
        folder.keep("steps", vars(steps) | vars(roster))
        notes, topics, dead = reference.notes, reference.topics, dead_topic_warnings(reference)
        del reference  # a row for each document and topic
        halves = self._estimate(equations, topics, fits, best)
        return self._publish(len(fits), halves, runs, notes, dead)

    def _estimate(
        self, equations: Sequence[Equation], reference: Array, fits: list[Fit], best: Fit | None
    ) -> tuple[str, ...]:
        """The names of the fits to halves of the documents, if any were needed."""
        plan, corpus, folder = self.request.plan, self.request.corpus, self.folder
        if corpus is None:
            return ()
        estimation = Estimation(equations, Words(corpus.counts), reference, fits, plan.seed)
        halves = HALVES if best and any(map(is_prone, equations)) else ()
        if best and halves:
            work = Halving(plan.on(corpus.counts), best).fit
            complete(folder.tasks(halves), work, self.execution, "Fitting halves")
            kept = [read_arrays(folder.path / f"{name}.npz") for name in halves]
            estimation = estimation.less_overfitting(kept, best)
        tasks = folder.tasks(estimate_names(len(fits)))
        complete(tasks, estimation.at, self.execution, "Estimating")
        return halves

    def _refits(self) -> list[Fit]:
        plan, corpus, folder = self.request.plan, self.request.corpus, self.folder
        if corpus is None or not plan.count:
            return []
        names = fit_names(len(plan.starts))
        if self.earlier and self.earlier.has_refits_of(corpus.counts, plan):
            for name in (name for name in names if folder.finished(name) is None):
                folder.keep(name, self.earlier.arrays(name))

        def kept(names: Sequence[str]) -> list[Fit]:
            return [Fit.of(read_arrays(folder.path / f"{name}.npz")) for name in names]

        refitter, first = plan.on(corpus.counts), names[: plan.count]
        complete(folder.tasks(first), refitter.fit, self.execution, "Refitting")
        if len(first) < len(names):
            independent = [each.topics for each in kept(first)]
            refitter = replace(refitter, independent=independent)
            complete(folder.tasks(names), refitter.fit, self.execution, "Further fits")
        return kept(names)

    def _as_model(self, fit: Fit | None) -> Factorization:
        corpus = self.request.corpus
        assert corpus and fit
        return Factorization.trusted(fit.word_shares(corpus.counts), fit.topics, corpus.labels)

    def _given_fits(self, best: Fit | None, first: int) -> list[Fit]:
        """The user's fits, each with a prior that is as concentrated as the one that we learnt."""
        fits = []
        for _, model in self.request.given:
            concentration = best.alpha.sum() if best else _concentration(model.shares)
            alpha = np.maximum(concentration * model.shares.mean(axis=0), 1e-4)
            fits.append(Fit(model.topics, model.topics[None], alpha, np.empty(0)))
        for name, fit in zip(fit_names(first + len(fits))[first:], fits, strict=True):
            self.folder.keep(name, fit.arrays())
        return fits

    def _search(
        self, equations: Sequence[Equation], reference: Factorization, best: Fit | None
    ) -> tuple[str, ...]:
        """The names of the runs that were made."""
        corpus, seed = self.request.corpus, self.request.plan.seed
        search_reference(self.folder, equations, reference, seed, self.execution)
        if corpus is None or best is None:
            return (EQUIVALENT,)
        shares, topics = best.joint_draw(corpus.counts, task_rng(seed, 1, Stream.DRAW))
        matching = match_topics(reference.topics, topics, Words(corpus.counts).totals)
        if not (equations := keep_their_names(equations, reference.topics, topics, matching)):
            return (EQUIVALENT,)
        draw = Factorization.trusted(shares, topics, corpus.labels)
        search_draw(self.folder, equations, draw, seed, self.execution)
        return EQUIVALENT, DRAW

    def _publish(
        self,
        count: int,
        halves: tuple[str, ...],
        runs: tuple[str, ...],
        notes: tuple[str, ...],
        warnings: tuple[Caution, ...],
    ) -> Audit:
        folder, request = self.folder, self.request
        outcome = Outcome(
            count=count,
            tasks=(*fit_names(count), *estimate_names(count), *halves),
            n_topics=request.plan.n_topics,
            found=(),
            notes=(*notes, *folder.notes),
            warnings=warnings,
            level=request.regressions[0].level,
            comparisons=runs,
        )
        manifest = replace(folder.manifest, outcome=outcome)
        result = Audit(StoredAudit(folder.path.absolute(), manifest, folder.keep_alive))
        tables = {f"{name}.csv": table for name, table in result.tables().items()}
        folder.finish(manifest, {**tables, "summary.txt": f"{result.summary()}\n"})
        return result


def _aligned(source: object, model: object) -> tuple[Corpus | None, Factorization | None]:
    if isinstance(source, Factorization | Posterior) and model is None:
        return None, _point(source)
    if not isinstance(source, Corpus):
        raise InputError(
            f"An audit needs a Corpus, or a model alone, not a {type(source).__name__}. Read "
            "counts with read_counts, and give your own fit as the model."
        )
    return (source, None) if model is None else align(source, _point(model))  # type: ignore[return-value]


def _point(model: object) -> Factorization:
    if not isinstance(model, Factorization | Posterior):
        raise InputError(
            f"A fit must be a Factorization or a Posterior, not a {type(model).__name__}. Bring "
            "another library's with import_model, or read a file with read_model."
        )
    return model.mean() if isinstance(model, Posterior) else model


def _with_terms_of(corpus: Corpus | None, fit: object) -> Factorization:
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


def _number_of_topics(topics: int | None, model: Factorization | None) -> int:
    if model is None and topics is None:
        raise InputError("Give the number of topics, or your own fit.", see="--topics or --model")
    if model is not None and topics not in (None, len(model.topics)):
        raise InputError(
            f"The model has {len(model.topics)} topics, not {topics}. Give no number of topics.",
            see="--topics",
        )
    count = len(model.topics) if model else topics
    require_count("The number of topics in an audit", count, least=2)
    return int(count)  # type: ignore[arg-type]


def _refitting(
    corpus: Corpus | None,
    has_model: bool,
    n_topics: int,
    refits: int,
    nearby: Iterable[int] | None,
    sample: int | None,
    seed: int,
) -> Refitting:
    require_count("The seed", seed, least=0)
    require_count("The number of refits", refits, least=0 if has_model else 1)
    if refits > MOST_REFITS:
        raise InputError(f"An audit makes at most {MOST_REFITS:,} refits.", see="--refits")
    if corpus is None or not refits:
        return Refitting(n_topics, 0, (), None, int(seed))
    if sample is not None:
        require_count("The size of the sample", sample, least=2 * n_topics)
    if nearby is None:
        terms = int(np.count_nonzero(Words(corpus.counts).totals))
        nearby = nearby_sizes(n_topics, min(len(corpus.documents), terms))
    sizes = list(nearby) if isinstance(nearby, Iterable) else [nearby]
    for size in (n_topics, *sizes):
        require_count("A nearby number of topics", size, least=2)
        corpus.require_room_for(size)
    others = tuple(sorted({int(size) for size in sizes} - {n_topics}))
    return Refitting(n_topics, int(refits), others, sample and int(sample), int(seed))


def _concentration(shares: Array) -> float:
    """The sum of alpha for which a Dirichlet's Herfindahl index has these shares' mean."""
    index, least = np.square(shares).sum(axis=1).mean(), np.square(shares.mean(axis=0)).sum()
    return float(np.clip((1 - index) / max(index - least, 1e-9), 0.01, 1e3))
