"""The bias that fitted topics leave in a corrected estimate, measured by simulating from the fit.

A corpus is drawn from one posterior draw, with the real documents' lengths, covariates and bursts,
and the topics are fitted to it again. The estimates under those topics are compared with the
estimates under the topics that made it, on the same words, so that little sampling noise is left.

Much of the bias comes from the prior, which expects shares near zero and blurs the topics to get
them. Drawn shares agree with the prior too well to show that, and their posterior means have no
zeros at all. Real shares lie between the two, so the simulations take both, and mostly the means.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.parallel import Report, Stream, task_rng
from topicbounds.corrections.correction import AuditedRegression, Scoring
from topicbounds.corrections.estimation import Estimation
from topicbounds.corrections.noisy_shares import NoisyShares, WordCounts
from topicbounds.corrections.overfitting import fit_half
from topicbounds.fit.ensemble import LEAST_SWEEPS, EnsemblePlan, JointDraw, Member
from topicbounds.fit.simulate import draw_bursts

SIMULATIONS = 8
DRAWN_EVERY = 4  # one simulation in so many takes the drawn shares
_FIRST_STREAM = 10


def simulations(plan: EnsemblePlan) -> list[str]:
    """Their names. A corpus so large that it is sampled gets half as many."""
    count = SIMULATIONS // 2 if plan.sample else SIMULATIONS
    return [f"simulations/{number}" for number in range(count)]


@dataclass(frozen=True, eq=False)
class Calibration:
    """``earlier`` gives by name what another audit of the same ``draw`` fitted, if there is one."""

    estimation: Estimation
    plan: EnsemblePlan
    draw: JointDraw
    earlier: Callable[[str], Mapping[str, Array]] | None

    def simulate(self, index: int, threads: int, report: Report | None) -> dict[str, Array]:
        """Each row's ``bias`` in one simulation, the ``design_effect`` of the bursts, and the fits,
        which serve any question."""
        rng, truth = task_rng(self.plan.seed, _FIRST_STREAM + index, Stream.DRAW), self.draw.member
        shares = self.draw.mean_shares if index % DRAWN_EVERY else self.draw.shares
        lengths, alpha, (topics,) = self.estimation.words.lengths, truth.alpha, truth.draws
        words = WordCounts(draw_bursts(shares, topics, lengths, self._burstiness, rng))
        # Another machine may round its way to other words, which the earlier fits did not see.
        kept = dict(self.earlier(simulations(self.plan)[index])) if self.earlier else {}
        kept = kept if np.array_equal(kept.get("totals", ()), words.totals) else {}
        estimation = replace(self.estimation, regressions=self._regressions(shares), words=words)
        # Scores that knew a rare word's own total would be biased themselves.
        expected = WordCounts(words.counts, lengths.astype(shares.dtype) @ shares @ topics)
        exact = replace(estimation, words=expected).at(truth, errors=False)["estimate"]
        # A chain that starts at the truth shows all its bias within the shortest run.
        fitter = cache(lambda: replace(self.plan.on(words.counts), sweeps=LEAST_SWEEPS))
        if "topics" not in kept:
            kept = vars(fitter().chain(fitter().seen, len(topics), topics, rng, report))
        member = Member.of(kept)
        if estimation.needs_halves and "half_topics" not in kept:
            first, second = (fit_half(fitter(), member, half) for half in range(2))
            kept["half_topics"] = np.array([first["topics"], second["topics"]])
            kept["first_half"], kept["second_half"] = first["documents"], second["documents"]
        if estimation.needs_halves:
            pairs = zip(kept["half_topics"], (kept["first_half"], kept["second_half"]), strict=True)
            halves = [{"topics": x, "alpha": alpha, "documents": y} for x, y in pairs]
            estimation = estimation.less_overfitting(halves, truth.topics)
        # The chain began at the truth, so its topics are in that order however noisy they are.
        fitted = estimation.at(replace(member, topics=truth.topics), errors=False)
        design_effect = np.average(1 + (lengths - 1) * self._burstiness, weights=lengths)
        bias = fitted["estimate"] - exact
        return kept | {"totals": words.totals, "bias": bias, "design_effect": design_effect}

    @cached_property
    def _burstiness(self) -> Array:
        """Measured on the refits' own documents, and taken to depend on length alone."""
        words = self.estimation.words
        step = len(words.lengths) // (self.plan.sample or len(words.lengths)) or 1
        some = WordCounts(words.counts[::step]) if step > 1 else words
        lengths, first = np.unique(some.lengths, return_index=True)
        burstiness = NoisyShares(some, self.draw.member.draws[0]).burstiness
        return np.interp(words.lengths, lengths, burstiness[first])

    def _regressions(self, shares: Array) -> list[AuditedRegression]:
        """A correction that is itself simulated has allowed for its own bias."""
        estimation, member = self.estimation, self.draw.member
        real, cases = Scoring(estimation.words, member, 0), estimation.cases(member.topics)[0]
        return [
            each.method.for_simulation(cases[at], real, shares)
            if at in cases and each.method and each.method.repeatable
            else replace(each, correction="none")
            for at, each in enumerate(estimation.regressions)
        ]
