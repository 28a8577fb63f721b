"""What one task of a run does: search a draw, tally the ends found, and certify them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.evidence import evidence_for
from topicbounds.core.model import Factorization, Posterior, Witness, point_of
from topicbounds.core.parallel import Report, Stream, task_rng
from topicbounds.identified_set.certificates.certificate import TIGHTENED
from topicbounds.identified_set.certificates.certify import Effort, certify
from topicbounds.identified_set.records import EXACT_WITHIN, TARGET, stored_form, witness_arrays
from topicbounds.identified_set.restrictions import Rule
from topicbounds.identified_set.search.problem import Problem, Search
from topicbounds.statistics.measure import Measure, all_values, invariant_rows


class Tally:
    """Every witness counts for every item, whichever it was sought for."""

    def __init__(
        self, target: Factorization, measures: Sequence[Measure], rules: Sequence[Rule], exact: bool
    ) -> None:
        """``exact`` is the search's claim, which each witness must bear out."""
        self.target, self.measures, self.rules, self.exact = target, measures, rules, exact
        self.estimate = all_values(measures, target.shares, target.topics)
        self.ends = np.full((2, len(self.estimate)), np.nan)
        self.owners = np.full(self.ends.shape, TARGET)
        self.fixed = invariant_rows(measures)
        self.kept: dict[int, tuple[Array, ...]] = {}
        self.attempts: list[Mapping[str, float]] = []
        self.offered, self.moved = 0, 0.0
        self.feasible = self._allowed(target.shares, target.topics)
        if self.feasible:
            self.ends[:] = self.estimate

    def offer(self, witness: Witness) -> None:
        accepted = witness.accepted and self._allowed(witness.shares, witness.topics)
        accepted = accepted and (not self.exact or self._is_exact(witness))
        if witness.diagnostics:
            self.attempts.append({**witness.diagnostics, "accepted": accepted})
        if not accepted:
            return
        self.feasible, self.offered = True, self.offered + 1
        values = all_values(self.measures, witness.shares, witness.topics)
        wider = np.array([values < self.ends[0], values > self.ends[1]]) & ~self.fixed
        wider |= np.isnan(self.ends) & np.isfinite(values)
        if wider.any():
            self.ends, self.owners[wider] = np.where(wider, values, self.ends), self.offered
            self.kept[self.offered] = stored_form(witness)
            self.kept = {n: self.kept[n] for n in np.unique(self.owners).tolist() if n != TARGET}
            if self.exact:
                shift = np.abs(witness.shares - self.target.shares).sum() / 2 / len(witness.shares)
                self.moved = max(self.moved, float(shift))

    def arrays(self) -> dict[str, Array]:
        numbers = np.searchsorted(list(self.kept), self.owners)
        numbers = np.where(self.owners == TARGET, TARGET, numbers).astype(np.int32)
        shares, topics = self.target.shares, self.target.topics
        return {
            "shares": shares,
            "topics": topics,
            "estimate": self.estimate,
            "lower": self.ends[0],
            "upper": self.ends[1],
            "lower_witness": numbers[0],
            "upper_witness": numbers[1],
            "feasible": np.array(self.feasible),
            "moved": np.array(self.moved),
            "near_zero": np.array((shares < 1e-3 / len(topics)).mean()),
            "rank": np.array(product_rank(shares, topics)),
            **witness_arrays(list(self.kept.values()), self.attempts),
        }

    def _allowed(self, shares: Array, topics: Array) -> bool:
        return all(rule.holds(shares, topics) for rule in self.rules)

    def _is_exact(self, witness: Witness) -> bool:
        """Bound the error in the product without forming it.

        S'T' - ST = S'(T' - QT) + (S'Q - S)T, and the rows of S' sum to one.
        """
        assert witness.mixing is not None
        shares, topics = self.target.shares, self.target.topics
        from_topics = np.abs(witness.topics - witness.mixing @ topics).max()
        gaps = witness.shares @ witness.mixing
        gaps -= shares
        from_shares = (np.abs(gaps, out=gaps) @ topics.max(axis=1)).max()
        return bool(from_topics + from_shares <= EXACT_WITHIN)


def product_rank(shares: Array, topics: Array) -> int:
    """The smaller of the factors' ranks, to about six digits."""
    grams = shares.T @ shares, topics @ topics.T
    return int(min(np.linalg.matrix_rank(gram, rtol=1e-12, hermitian=True) for gram in grams))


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
                    report(len(tally.attempts) / (1 + (self.search.count or len(problem.goals))))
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
