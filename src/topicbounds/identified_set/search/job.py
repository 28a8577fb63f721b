"""What one task does: search one draw, restart on the counts, or trace one path.

A job holds all that its tasks need, so a cluster receives it once.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.corpus import Corpus
from topicbounds.core.driver import Report
from topicbounds.core.model import Factorization
from topicbounds.core.parallel import Stream, task_rng
from topicbounds.core.posterior import Posterior
from topicbounds.core.witness import Witness
from topicbounds.fit.likelihood.maximum import maximize_likelihood
from topicbounds.identified_set.certificates.certificate import TIGHTENED
from topicbounds.identified_set.certificates.certify import Effort, certify
from topicbounds.identified_set.records import attempt_arrays, stored_form, witness_arrays
from topicbounds.identified_set.search.problem import Goal, Problem, Search
from topicbounds.identified_set.search.profile import KeptFits, trace_profile
from topicbounds.identified_set.search.restarts import Restarts
from topicbounds.identified_set.search.tally import Tally, all_values
from topicbounds.statistics.measure import Measure

_USUAL_POINTS = 25  # on a path


@dataclass(frozen=True, eq=False)
class Job:
    """One search over every draw of a posterior, or at one fit."""

    source: Posterior | Factorization
    search: Search
    problem: Problem
    seed: int
    tighten: bool = False  # every outer range, and not only those whose sign is open
    breakdowns: bool = True  # find breakdown levels too
    enclosure_only: bool = False  # the plain outer ranges: no programme, branching or breakdown

    @property
    def posterior(self) -> Posterior | None:
        return self.source if isinstance(self.source, Posterior) else None

    @property
    def model(self) -> Factorization:
        return self.source.mean() if isinstance(self.source, Posterior) else self.source

    @property
    def count(self) -> int:
        return self.source.draws if isinstance(self.source, Posterior) else 1

    def target(self, index: int) -> Factorization:
        return self.source.draw(index) if isinstance(self.source, Posterior) else self.source

    def tally(self, index: int) -> Tally:
        exact = self.search.witnesses == "exact"
        return Tally(self.target(index), self.problem.measures, self.problem.rules, exact)

    def search_one(
        self, index: int, threads: int = 1, report: Report | None = None
    ) -> dict[str, Array]:
        return self.record(self.searched(index, threads, report))

    def searched(self, index: int, threads: int = 1, report: Report | None = None) -> Tally:
        tally, problem = self.tally(index), replace(self.problem, threads=threads)
        if len(tally.target.topics) > 1:
            rng = task_rng(self.seed, index, Stream.SEARCH)
            expected = 1 + self.search.expected_attempts(problem)
            for witness in self.search.explore(tally.target, problem, rng):
                tally.offer(witness)
                if report and self.count == 1:  # many draws are progress enough
                    report(len(tally.attempts) / expected)
        return tally

    def record(self, tally: Tally) -> dict[str, Array]:
        """A searched draw with its certificate. Approximate witnesses could lie outside one."""
        arrays = tally.arrays() | {TIGHTENED: np.array(self.tighten)}
        if self.search.witnesses != "exact" or len(tally.target.topics) == 1:
            return arrays
        effort: Effort = "everywhere" if self.tighten else "fit" if self.count == 1 else "draw"
        effort = "enclosure" if self.enclosure_only else effort
        made = certify(tally.target, self.problem.measures, tally.ends, effort, self.breakdowns)
        return arrays | made.arrays()


@dataclass(frozen=True, eq=False)
class LikelihoodJob:
    """Restarts on the counts, with which both the sample method and the profile begin."""

    corpus: Corpus
    n_topics: int
    start: Posterior | Factorization | None
    options: Restarts
    seed: int
    measures: tuple[Measure, ...] = ()

    def start_of(self, index: int) -> Factorization | None:
        """Draw j of a posterior begins restart j; a single fit begins only the first."""
        if isinstance(self.start, Posterior):
            return self.start.draw(index)
        return self.start if index == 0 else None

    def restart(
        self, index: int, threads: int = 1, report: Report | None = None
    ) -> dict[str, Array]:
        rng, start = task_rng(self.seed, index, Stream.SEARCH), self.start_of(index)
        fit = maximize_likelihood(self.corpus, self.n_topics, rng, self.options, start)
        return self.record([fit])

    def record(self, witnesses: Iterable[Witness]) -> dict[str, Array]:
        kept = [
            (stored_form(w), all_values(self.measures, w.shares, w.topics), w.diagnostics)
            for w in witnesses
        ]
        rows = sum(len(measure.items) for measure in self.measures)
        return {
            "values": np.reshape([values for _, values, _ in kept], (len(kept), rows)),
            **witness_arrays([form for form, _, _ in kept]),
            **attempt_arrays([diagnostics for _, _, diagnostics in kept]),
        }


@dataclass(frozen=True, eq=False)
class PathJob:
    """A profile's paths from one fit, one for each goal."""

    restarts: LikelihoodJob
    goals: tuple[Goal, ...]
    start: Witness
    loss: float
    points: Sequence[KeptFits] = ()  # for each goal, where its path keeps its progress

    def trace(self, index: int, threads: int, report: Report) -> dict[str, Array]:
        kept = self.points[index] if self.points else None
        path = trace_profile(self.restarts.corpus, self.start, self.goals[index], self.loss, kept)
        return self.restarts.record(_reporting(path, report))


def _reporting(path: Iterable[Witness], report: Report) -> Iterator[Witness]:
    for number, witness in enumerate(path, start=1):
        report(number / _USUAL_POINTS)
        yield witness
