"""An audit's steps in order, each kept in the folder as it finishes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from topicbounds.core.arrays import Array
from topicbounds.core.corpus import Corpus
from topicbounds.core.driver import Execution, Report, complete
from topicbounds.core.errors import Caution
from topicbounds.core.model import Factorization
from topicbounds.corrections.binding import AuditSpec, bind_regressions
from topicbounds.corrections.calibration import Calibration, simulations
from topicbounds.corrections.counterparts import Recurring, stand_ins
from topicbounds.corrections.estimation import Estimation
from topicbounds.corrections.findings import Answer
from topicbounds.corrections.noisy_shares import WordCounts
from topicbounds.corrections.overfitting import fit_half
from topicbounds.corrections.regressions import JUDGED, AuditedRegression
from topicbounds.fit.ensemble import EnsemblePlan, Member
from topicbounds.fit.number_of_topics import CHOSEN
from topicbounds.fit.usage import dead_topic_warnings
from topicbounds.results.audit import Audit
from topicbounds.statistics.regression.groupings import Known
from topicbounds.store.files import fingerprint, write_text
from topicbounds.store.fits import keep_model
from topicbounds.store.folder import RunFolder
from topicbounds.store.manifest import AUDIT, Outcome, identify_counts, identify_method
from topicbounds.store.stored_audit import (
    ANSWER,
    DRAW,
    EQUIVALENT,
    HALVES,
    MOST_COUNTS_STORED,
    StoredAudit,
)
from topicbounds.store.stored_run import record_request
from topicbounds.workflows.answering import TOP_WORDS, Answering, at_model, recurring_in
from topicbounds.workflows.identified_sets import is_affordable, search_draw, search_reference
from topicbounds.workflows.refitting import Refitting, identify_plan, load_from

ADDED_AT_A_TIME = 12
MOST_NAMED = 4  # refits are added for so few coefficients, and more are only flagged
MOST_SHARES_WRITTEN = 20_000_000
LARGE = 30_000_000  # shares, of which memory should hold one task's at a time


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
        folder, count = self.folder, self.plan.count
        folder.claim(self._identity())
        consensus, recurring = self._refit()
        reference = self.model or self._as_model(consensus)
        regressions, usual = self._bind(reference, consensus, recurring)
        counts = self.corpus.counts if self.corpus else None
        record_request(
            folder,
            {},
            reference.labels,
            regressions,
            counts=counts if counts is not None and counts.nnz <= MOST_COUNTS_STORED else None,
            columns={name for each in regressions for name in each.columns},
        )
        keep_model(folder, reference)
        estimation = self._estimation(regressions, reference, consensus)
        self._keep_given(consensus, bool(estimation))
        of_topics = [each for each in regressions if not each.coding]
        exact = self.exact and bool(of_topics) and is_affordable(of_topics, reference)
        runs: tuple[str, ...] = (EQUIVALENT,) * exact
        if exact:
            search_reference(folder, of_topics, reference, self.plan.seed, self.execution)
        said = reference.notes, dead_topic_warnings(reference) if self.model else ()
        top_words = reference.top_words(TOP_WORDS)
        del reference  # a row for each document and topic
        if estimation and consensus and of_topics:
            runs += self._at_a_draw(estimation, consensus, search=bool(runs))
            estimation = self._less_overfitting(estimation, consensus)
        stored = StoredAudit(folder.path, folder.manifest, folder.keep_alive)
        answering = Answering(stored, regressions, usual, top_words, recurring, runs)
        while True:
            if estimation:
                self._estimate(estimation, [each.name for each in answering.fits(count)])
            answer = answering.answer(count)
            if not (
                self.refitting
                and count < self.most_refits
                and self._wants_more(answer, regressions)
            ):
                return self._publish(answer, count, runs, *said)
            count = min(count + ADDED_AT_A_TIME, self.most_refits)
            self.refitting.ensemble(count, f"Borderline, so going on to {count} refits")

    def _identity(self) -> dict[str, Any]:
        model = self.model and fingerprint(self.model.shares, self.model.topics)
        return {
            **identify_method(AUDIT, model=model),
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
        return consensus, recurring_in(
            ensemble, self.model.topics if self.model else None, self._words.totals
        )

    def _as_model(self, member: Member | None) -> Factorization:
        corpus = self.corpus
        assert corpus and member
        return Factorization.trusted(
            member.word_shares(corpus.counts), member.topics, corpus.labels
        )

    def _bind(
        self, reference: Factorization, consensus: Member | None, recurring: Recurring | None
    ) -> tuple[list[AuditedRegression], list[Array]]:
        """The regressions, with any stand-ins for them, and their usual estimates."""
        counts, lengths = (
            (self._words.counts, self._words.lengths) if self._words else (None, self.lengths)
        )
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

    def _estimation(
        self,
        regressions: list[AuditedRegression],
        reference: Factorization,
        consensus: Member | None,
    ) -> Estimation | None:
        if self._words:
            frames = [each.topics for each in (reference, consensus) if each]
            return Estimation(regressions, frames, self._words, self.plan.seed)
        possible = any(each.method for each in regressions)
        return Estimation.without_counts(regressions, reference) if possible else None

    def _keep_given(self, consensus: Member | None, estimated: bool) -> None:
        """The user's fits, each with a prior that is as concentrated as the one that we learnt."""
        given = {f"added-{at}": each for at, each in enumerate(self.added)}
        for name, model in (given | {"yours": self.model if estimated else None}).items():
            if model is not None:
                concentration = consensus.alpha.sum() if consensus else _concentration(model.shares)
                alpha = np.maximum(concentration * model.shares.mean(axis=0), 1e-4)
                self.folder.keep(f"refits/{name}", vars(Member.given(model.topics, alpha)))

    def _at_a_draw(
        self, estimation: Estimation, consensus: Member, search: bool
    ) -> tuple[str, ...]:
        """Search the identified set of one posterior draw, and simulate corpora from it."""
        refitting, corpus = self.refitting, self.corpus
        assert refitting and corpus
        joint = refitting.fitter.joint_draw(corpus.counts, consensus)
        of_topics = replace(
            estimation, regressions=[x for x in estimation.regressions if not x.coding]
        )
        searched = search and search_draw(
            self.folder, of_topics, joint, corpus.labels, self.execution
        )
        joint = joint._replace(shares=joint.shares.astype(np.float32))  # half the memory
        names = simulations(self.plan)

        def earlier(index: int) -> dict[str, Array]:
            return refitting.of_earlier(names[index]) if refitting.has_earlier_consensus else {}

        calibration = Calibration(estimation, self.plan, joint, earlier)
        complete(self.folder.tasks(names), calibration.simulate, self._here, "Simulating")
        return (DRAW,) * searched

    def _less_overfitting(self, estimation: Estimation, consensus: Member) -> Estimation:
        refitting = self.refitting
        if not (refitting and estimation.needs_halves):
            return estimation
        refitting.borrow(HALVES * refitting.has_earlier_consensus)
        work = partial(fit_half, refitting.fitter, consensus)
        complete(self.folder.tasks(HALVES), work, self.execution, "Fitting halves")
        halves = [load_from(self.folder.path, name) for name in HALVES]
        return estimation.less_overfitting(halves, consensus.topics)

    def _estimate(self, estimation: Estimation, names: list[str]) -> None:
        def at(index: int, threads: int, report: Report) -> dict[str, Array]:
            return estimation.at(Member.of(load_from(self.folder.path, f"refits/{names[index]}")))

        complete(self.folder.tasks([f"estimates/{x}" for x in names]), at, self._here, "Estimating")

    def _wants_more(self, answer: Answer, regressions: Sequence[AuditedRegression]) -> bool:
        own = (x for x in answer.coefficients if not regressions[x.regression].frame)
        named = [each for each in own if each.role in JUDGED and each.topic is None]
        return len(named) <= MOST_NAMED and any(each.borderline for each in named)

    def _publish(
        self,
        answer: Answer,
        count: int,
        runs: tuple[str, ...],
        notes: tuple[str, ...],
        warnings: tuple[Caution, ...],
    ) -> Audit:
        folder = self.folder
        write_text(folder.path / ANSWER, json.dumps(answer.stored(), separators=(",", ":")) + "\n")
        outcome = Outcome(
            count=count,
            tasks=tuple(
                f"{x}/{each.name}" for x in ("refits", "estimates") for each in answer.fits
            ),
            n_topics=self.plan.n_topics,
            found=(),
            notes=notes,
            warnings=warnings,
            level=self.spec.regressions[0].level,
            comparisons=runs,
        )
        manifest = replace(folder.manifest, outcome=outcome)
        result = Audit(
            StoredAudit(folder.path.absolute(), manifest, folder.keep_alive), self._words
        )
        files: dict[str, pd.DataFrame | str] = {f"{x}.csv": y for x, y in result.tables().items()}
        if self.corpus and len(self.corpus.documents) * self.plan.n_topics <= MOST_SHARES_WRITTEN:
            files["shares.csv"] = result.shares.reset_index()
        folder.finish(manifest, files | {"summary.txt": f"{result.summary()}\n"})
        return result


def _concentration(shares: Array) -> float:
    """The sum of alpha for which a Dirichlet's Herfindahl index has these shares' mean."""
    index, least = np.square(shares).sum(axis=1).mean(), np.square(shares.mean(axis=0)).sum()
    return float(np.clip((1 - index) / max(index - least, 1e-9), 0.01, 1e3))
