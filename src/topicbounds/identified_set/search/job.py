"""What one task of a run does: search a draw, and certify it."""

from dataclasses import dataclass, replace

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.driver import Report
from topicbounds.core.evidence import evidence_for
from topicbounds.core.model import Factorization
from topicbounds.core.parallel import Stream, task_rng
from topicbounds.core.posterior import Posterior, point_of
from topicbounds.identified_set.certificates.certificate import TIGHTENED
from topicbounds.identified_set.certificates.certify import Effort, certify
from topicbounds.identified_set.search.problem import Problem, Search
from topicbounds.identified_set.search.tally import Tally


@dataclass(frozen=True, eq=False)
class Job:
    """One search over every draw of a posterior, or at one fit. A cluster receives it once."""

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

    def search_one(
        self, index: int, threads: int = 1, report: Report | None = None
    ) -> dict[str, Array]:
        """A searched draw with its certificate. Approximate witnesses could lie outside one."""
        tally = self.searched(index, threads, report)
        arrays = tally.arrays() | {TIGHTENED: np.array(self.tighten)}
        if not tally.exact or len(tally.target.topics) == 1:
            return arrays
        effort: Effort = "fit" if evidence_for(self.search.name).optimised else "walk"
        effort = "everywhere" if self.tighten else effort if self.count == 1 else "draw"
        effort = "enclosure" if self.enclosure_only else effort
        return arrays | certify(tally.target, tally.measures, tally.ends, effort).arrays()
