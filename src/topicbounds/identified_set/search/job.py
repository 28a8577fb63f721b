"""What one task does: search one draw, restart on the counts, or trace one path.

A job holds all that its tasks need, so a cluster receives it once.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.corpus import Corpus
from topicbounds.core.driver import Report
from topicbounds.core.model import Factorization
from topicbounds.core.parallel import Stream, task_rng
from topicbounds.core.posterior import Posterior, point_of
from topicbounds.core.witness import Witness
from topicbounds.fit.likelihood.maximum import maximize_likelihood
from topicbounds.identified_set.certificates.certificate import TIGHTENED
from topicbounds.identified_set.certificates.certify import Effort, certify
from topicbounds.identified_set.records import attempt_arrays, stored_form, witness_arrays
from topicbounds.identified_set.search.problem import Goal, Problem, Search
from topicbounds.identified_set.search.profile import Recall, trace_profile
from topicbounds.identified_set.search.restarts import Restarts
from topicbounds.identified_set.search.tally import Tally, all_values
from topicbounds.statistics.measure import Measure

_USUAL_POINTS = 25  # on a path
Arrays: TypeAlias = dict[str, Array]
PathPlan: TypeAlias = tuple[Witness, Goal, float, Recall | None]  # as ``trace_profile`` takes them


@dataclass(frozen=True, eq=False)
class Job:
    """One search over every draw of a posterior, or at one fit."""

    source: Posterior | Factorization
    search: Search
    problem: Problem
    seed: int
    tighten: bool = False  # every outer range, and not only those whose sign is open
    enclosure_only: bool = False  # the plain outer ranges: no programme, branching or breakdown

    @property
    def posterior(self) -> Posterior | None:
        return self.source if isinstance(self.source, Posterior) else None

    @property
    def model(self) -> Factorization:
        return point_of(self.source)

    @property
    def count(self) -> int:
        return self.posterior.draws if self.posterior else 1

    def searched(self, index: int, threads: int = 1, report: Report | None = None) -> Tally:
        target = self.posterior.draw(index) if self.posterior else self.model
        problem = replace(self.problem, threads=threads)
        tally = Tally(target, problem.measures, problem.rules, self.search.witnesses == "exact")
        if len(target.topics) > 1:
            rng = task_rng(self.seed, index, Stream.SEARCH)
            for witness in self.search.explore(target, problem, rng):
                tally.offer(witness)
                if report and self.count == 1:  # many draws are progress enough
                    report(len(tally.attempts) / (1 + self.search.expected_attempts(problem)))
        return tally

    def search_one(self, index: int, threads: int = 1, report: Report | None = None) -> Arrays:
        """A searched draw with its certificate. Approximate witnesses could lie outside one."""
        tally = self.searched(index, threads, report)
        arrays = tally.arrays() | {TIGHTENED: np.array(self.tighten)}
        if not tally.exact or len(tally.target.topics) == 1:
            return arrays
        effort: Effort = "everywhere" if self.tighten else "fit" if self.count == 1 else "draw"
        effort = "enclosure" if self.enclosure_only else effort
        return arrays | certify(tally.target, tally.measures, tally.ends, effort).arrays()


@dataclass(frozen=True, eq=False)
class LikelihoodJob:
    """Restarts on the counts, with which both the sample method and the profile begin."""

    corpus: Corpus
    n_topics: int
    start: Posterior | Factorization | None
    options: Restarts
    seed: int
    measures: tuple[Measure, ...] = ()

    def restart(self, index: int, threads: int, report: Report) -> Arrays:
        """Draw j of a posterior begins restart j; a single fit begins only the first."""
        rng, start = task_rng(self.seed, index, Stream.SEARCH), self.start
        start = start.draw(index) if isinstance(start, Posterior) else None if index else start
        return self._record(
            [maximize_likelihood(self.corpus, self.n_topics, rng, self.options, start)]
        )

    def trace(self, paths: Sequence[PathPlan], index: int, threads: int, report: Report) -> Arrays:
        return self._record(trace_profile(self.corpus, *paths[index]), report)

    def _record(self, fits: Iterable[Witness], report: Report | None = None) -> Arrays:
        forms, values, attempts = [], [], []
        for fit in fits:
            forms.append(stored_form(fit))
            values.append(all_values(self.measures, fit.shares, fit.topics))
            attempts.append(fit.diagnostics)
            if report:
                report(len(forms) / _USUAL_POINTS)
        shape = len(forms), sum(len(measure.items) for measure in self.measures)
        return (
            {"values": np.reshape(values, shape)} | witness_arrays(forms) | attempt_arrays(attempts)
        )
