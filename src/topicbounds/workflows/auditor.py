"""An audit's steps in order, each kept in the folder as it finishes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from topicbounds.core.arrays import Array, normalize_rows
from topicbounds.core.corpus import Corpus
from topicbounds.core.labels import Labels
from topicbounds.core.model import Factorization
from topicbounds.core.parallel import Execution, Report
from topicbounds.corrections.binding import AuditSpec, bind_regressions
from topicbounds.corrections.calibration import Calibration, simulations
from topicbounds.corrections.correction import CONTRAST, JUDGED, PREDICTION, AuditedRegression
from topicbounds.corrections.counterparts import Recurring, stand_ins
from topicbounds.corrections.estimation import Estimation
from topicbounds.corrections.findings import Answer, as_json
from topicbounds.corrections.noisy_shares import WordCounts
from topicbounds.corrections.overfitting import fit_half
from topicbounds.fit.ensemble import EnsemblePlan, JointDraw, Member
from topicbounds.fit.planning import CHOSEN
from topicbounds.fit.priors import dirichlet_like
from topicbounds.fit.topics import dead_topic_warnings
from topicbounds.identified_set.certificates.certify import ALL_ITEMS_UP_TO
from topicbounds.identified_set.certificates.measures import outer_range
from topicbounds.identified_set.certificates.region import enclose_fit
from topicbounds.identified_set.search.direct.search import Direct
from topicbounds.identified_set.search.job import Job
from topicbounds.identified_set.search.problem import Problem, goals_of
from topicbounds.results.audit import Audit
from topicbounds.statistics.regression.choosing import Known
from topicbounds.store.files import fingerprint, write_text
from topicbounds.store.folder import RunFolder
from topicbounds.store.manifest import AUDIT, Outcome, identify_counts
from topicbounds.store.stored_audit import ANSWER, DRAW, EQUIVALENT, HALVES, StoredAudit
from topicbounds.store.stored_run import keep_model, record_request
from topicbounds.workflows.answering import TOP_WORDS, Answering, at_model, recurring_in
from topicbounds.workflows.bounds import compare
from topicbounds.workflows.pipeline import Question
from topicbounds.workflows.refitting import Refitting, identify_plan

ADDED_AT_A_TIME = 12
MOST_NAMED = 4  # refits are added for so few coefficients, and more are only flagged
MOST_SHARES_WRITTEN = 20_000_000
MOST_COUNTS_STORED = 20_000_000  # cells that are not zero
MOST_WORK = 2e10  # coefficients times (D + V) K^2, which would take a quarter of an hour
LARGE = 30_000_000  # shares, of which memory should hold one task's at a time
_SEARCHES: dict[str, tuple[Direct, str]] = {  # a widening needs no fine one
    EQUIVALENT: (Direct(gap=0.01, starts=1), "Searching the identified set"),
    DRAW: (Direct(gap=0.02, starts=1), "Searching the identified set at a draw"),
}
_Runs = tuple[str, ...]  # the names of the searches that were made


@dataclass(eq=False)
class Auditor:
    """``model`` is the user's, and None where the consensus is the reference."""

    spec: AuditSpec
    corpus: Corpus | None
    model: Factorization | None
    added: Sequence[Factorization]
    plan: EnsemblePlan
    refitting: Refitting | None
    most_refits: int
    exact: bool
    chosen: str  # why there are so many topics, if we chose
    folder: RunFolder
    execution: Execution
    lengths: Array | None = None  # of the documents, where there are no counts

    def run(self) -> Audit:
        folder, plan, corpus = self.folder, self.plan, self.corpus
        folder.claim(self._identity())
        consensus, recurring = self._refit()
        reference = self.model or self._as_model(consensus)
        regressions, usual = self._bind(reference, consensus, recurring)
        counts = corpus.counts if corpus and corpus.counts.nnz <= MOST_COUNTS_STORED else None
        columns = {name for each in regressions for name in each.columns}
        notes = record_request(
            folder, {}, reference.labels, regressions, counts=counts, columns=columns
        )
        keep_model(folder, reference)
        estimation = Estimation.of(regressions, reference, consensus, self._words, plan.seed)
        self._keep_given(consensus, bool(estimation))
        outcome = Outcome(
            count=plan.count,
            tasks=(),
            n_topics=plan.n_topics,
            found=(),
            notes=notes,
            warnings=dead_topic_warnings(reference) if self.model else (),
            level=self.spec.regressions[0].level,
            comparisons=self._search_reference(regressions, reference),
        )
        top_words = reference.top_words(TOP_WORDS)
        del reference  # a row for each document and topic
        if estimation and consensus and not all(each.coding for each in regressions):
            at_draw = self._at_a_draw(estimation, consensus, search=bool(outcome.comparisons))
            outcome = replace(outcome, comparisons=outcome.comparisons + at_draw)
            estimation = self._less_overfitting(estimation, consensus)
        while True:
            stored = StoredAudit.of(folder, outcome)
            answering = Answering(stored, regressions, usual, top_words, recurring)
            if estimation:
                self._estimate(estimation, [each.name for each in answering.fits])
            answer = answering.answer()
            count = min(outcome.count + ADDED_AT_A_TIME, self.most_refits)
            if not (self.refitting and count > outcome.count and _wants_more(answer, regressions)):
                return self._publish(answer, outcome)
            self.refitting.ensemble(count, f"Borderline, so going on to {count} refits")
            outcome = replace(outcome, count=count)

    def _identity(self) -> dict[str, Any]:
        return {
            "method": AUDIT,
            "model": self.model and fingerprint(self.model.shares, self.model.topics),
            **(identify_counts(self.corpus.counts) if self.corpus else {"counts": None}),
            **identify_plan(self.plan),
            "most refits": self.most_refits,
            "exact range": self.exact,
            "added fits": [[len(each.topics), fingerprint(each.topics)] for each in self.added],
            CHOSEN: self.chosen,
        }

    @cached_property
    def _words(self) -> WordCounts | None:
        return WordCounts(self.corpus.counts) if self.corpus else None

    @property
    def _here(self) -> Execution:
        """For tasks that read the folder, or that would be costly to send."""
        large = self.corpus and len(self.corpus.documents) * self.plan.n_topics > LARGE
        return Execution(1 if large else self.execution.workers, None, self.execution.progress)

    def _refit(self) -> tuple[Member | None, Recurring | None]:
        if self.refitting is None or self._words is None:
            return None, None
        ensemble = self.refitting.ensemble(self.plan.count)
        consensus = self.refitting.consensus(ensemble)
        return consensus, recurring_in(ensemble, self.model, self._words.totals)

    def _as_model(self, member: Member | None) -> Factorization:
        assert self.corpus and member
        shares = member.word_shares(self.corpus.counts)
        return Factorization.trusted(shares, member.topics, self.corpus.labels)

    def _bind(
        self, reference: Factorization, consensus: Member | None, recurring: Recurring | None
    ) -> tuple[list[AuditedRegression], list[Array]]:
        """The regressions, with any stand-ins for them, and their usual estimates."""
        words = self._words
        counts, lengths = (words.counts, words.lengths) if words else (None, self.lengths)
        known = Known(reference, counts)
        regressions = bind_regressions(self.spec, known, lengths)
        usual = at_model(regressions, reference)

        @cache
        def of_consensus() -> Known:
            if not self.model:
                return known
            model = self._as_model(consensus)
            model.labels = model.labels.naming({})
            return Known(model, counts)

        if recurring and lengths is not None:
            more = list(stand_ins(self.spec, regressions, recurring, of_consensus, lengths))
            regressions = regressions + more
            usual += at_model(more, of_consensus().model) if more else []
        return regressions, usual

    def _keep_given(self, consensus: Member | None, estimated: bool) -> None:
        """The user's fits, each with a prior that is as concentrated as the one that we learnt."""
        given = {f"added-{at}": each for at, each in enumerate(self.added)}
        for name, model in (given | {"yours": self.model if estimated else None}).items():
            if model is not None:
                prior = consensus.alpha if consensus else dirichlet_like(model.shares)
                alpha = np.maximum(prior.sum() * model.shares.mean(axis=0), 1e-4)
                self.folder.keep(f"refits/{name}", vars(Member.given(model.topics, alpha)))

    def _search_reference(
        self, regressions: Sequence[AuditedRegression], model: Factorization
    ) -> _Runs:
        """The step ``equivalent``, unless it would take long."""
        own = [each for each in regressions if not (each.coding or each.frame)]
        count = sum(target.role in JUDGED for each in own for target in each.targets)
        n_topics, terms = model.topics.shape
        if not self.exact or max(count, 8) * (len(model.shares) + terms) * n_topics**2 > MOST_WORK:
            return ()
        return self._search(EQUIVALENT, model, [x for y in own for x in y.measures((CONTRAST,))])

    def _search_draw(self, estimation: Estimation, joint: JointDraw, labels: Labels) -> _Runs:
        """The identified set that widens the overall interval. A mean has no zeros, so its range
        is wider than the truth's, and a user's model with a sparse prior has one that is narrower.

        Only what has no outer range is searched for, since that is far cheaper. A regression is
        left out if its keywords pick other topics here than its own topics' partners, which are
        found among the mean topics that the draw scatters about.
        """
        draw = Factorization.trusted(normalize_rows(joint.shares), joint.member.draws[0], labels)
        region, measures = enclose_fit(draw), []
        for regression, names, _ in estimation.cases(joint.member.topics)[0].values():
            same = all(x.locate(draw.topics) == x.locate(names) for x in regression.named_topics)
            if regression.coding or not same:
                continue
            for each in regression.measures((CONTRAST, PREDICTION)):
                proved = np.isfinite(outer_range(each, region, each.focus).lower)
                if len(each.items) > ALL_ITEMS_UP_TO:  # a run then certifies only what is in focus
                    proved[:] = False
                open_items = np.array(each.focus, dtype=int)[~proved]
                measures.append(replace(each, focus=tuple(open_items.tolist())))
        return self._search(DRAW, draw, measures)

    def _search(self, name: str, model: Factorization, measures: list[Any]) -> _Runs:
        """A whole run, kept inside the folder. Return its name, if there was anything to search."""
        if not measures:
            return ()
        (search, stage), seed = _SEARCHES[name], self.plan.seed
        problem = Problem(tuple(measures), goals_of(measures))
        job = Job(model, search, problem, seed, enclosure_only=True)
        compare(self.folder, name, job, Question((), self.execution), stage)
        return (name,)

    def _at_a_draw(self, estimation: Estimation, consensus: Member, search: bool) -> _Runs:
        """Search the identified set of one posterior draw, and simulate corpora from it."""
        refitting, corpus = self.refitting, self.corpus
        assert refitting and corpus
        joint = refitting.fitter.joint_draw(corpus.counts, consensus)
        searched = self._search_draw(estimation, joint, corpus.labels) if search else ()
        joint = joint._replace(shares=joint.shares.astype(np.float32, copy=False))  # half the size
        earlier = refitting.of_earlier if refitting.has_earlier_consensus else None
        simulate = Calibration(estimation, self.plan, joint, earlier).simulate
        self.folder.complete(simulations(self.plan), simulate, self._here, "Simulating")
        return searched

    def _less_overfitting(self, estimation: Estimation, consensus: Member) -> Estimation:
        refitting = self.refitting
        if not (refitting and estimation.needs_halves):
            return estimation
        refitting.borrow(HALVES * refitting.has_earlier_consensus)
        work = partial(fit_half, refitting.fitter, consensus)
        self.folder.complete(HALVES, work, self.execution, "Fitting halves")
        return estimation.less_overfitting(list(map(self.folder.arrays, HALVES)), consensus.topics)

    def _estimate(self, estimation: Estimation, names: list[str]) -> None:
        def at(index: int, threads: int, report: Report) -> dict[str, Array]:
            return estimation.at(Member.of(self.folder.arrays(f"refits/{names[index]}")))

        self.folder.complete([f"estimates/{x}" for x in names], at, self._here, "Estimating")

    def _publish(self, answer: Answer, outcome: Outcome) -> Audit:
        folder = self.folder
        write_text(folder.path / ANSWER, json.dumps(as_json(answer), separators=(",", ":")) + "\n")
        tasks = tuple(f"{x}/{each.name}" for x in ("refits", "estimates") for each in answer.fits)
        result = Audit(StoredAudit.of(folder, replace(outcome, tasks=tasks)), self._words)
        files: dict[str, pd.DataFrame | str] = {f"{x}.csv": y for x, y in result.tables().items()}
        if self.corpus and len(self.corpus.documents) * self.plan.n_topics <= MOST_SHARES_WRITTEN:
            files["shares.csv"] = result.shares.reset_index()
        folder.finish(result.stored.manifest, files | {"summary.txt": f"{result.summary()}\n"})
        return result


def _wants_more(answer: Answer, regressions: Sequence[AuditedRegression]) -> bool:
    own = (x for x in answer.coefficients if not regressions[x.regression].frame)
    named = [each for each in own if each.role in JUDGED and each.topic is None]
    return len(named) <= MOST_NAMED and any(each.borderline for each in named)
