"""Every coefficient's corrected estimate at one fit, with the topics' uncertainty added."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np

from topicbounds.auditing.equal_lengths import EqualLengths
from topicbounds.auditing.equations import Correction, Equation
from topicbounds.auditing.matching import LEAST_SIMILARITY, match_topics
from topicbounds.auditing.overfitting import Overfitting, is_prone
from topicbounds.auditing.refits import Fit
from topicbounds.auditing.unbiased import UnbiasedShares, Words
from topicbounds.core.arrays import Array
from topicbounds.core.driver import Report
from topicbounds.core.parallel import Stream, task_rng

ESTIMATED = ("estimate", "error", "sampling_error")


@dataclass(frozen=True, eq=False)
class Estimation:
    """One task for each of the ``fits``. ``reference`` is the K x V topics that names refer to."""

    equations: Sequence[Equation]
    words: Words
    reference: Array
    fits: Sequence[Fit]
    seed: int
    overfitting: Mapping[Equation, Array] = field(default_factory=dict)  # taken from the outcomes

    def less_overfitting(self, halves: Sequence[Mapping[str, Array]], best: Fit) -> "Estimation":
        """The same, corrected by the fits to two halves of the documents that began at ``best``."""
        jackknife = Overfitting(self.words, halves, best.alpha, self.seed)
        names = self._matched(best)[1]
        found = {each: jackknife.of(each, names[each]) for each in filter(is_prone, names)}
        return replace(self, overfitting=found)

    def at(self, index: int, threads: int = 1, report: Report | None = None) -> dict[str, Array]:
        """Arrays with an entry for each coefficient in focus.

        ``estimate``, its standard ``error``, and the ``sampling_error`` that leaves the topics'
        uncertainty out, are NaN where the fit lacks a topic or no correction is valid.
        ``similarity`` is the least among the topics that the regression names, and ``partner`` is
        that topic's number in the fit; they are NaN where it names none.
        """
        fit = self.fits[index]
        matches, names = self._matched(fit)
        results = self._over_draws(names, fit, report) | self._at_equal_lengths(names, fit, index)
        table = np.hstack(
            [
                np.vstack(
                    [
                        results.get(each, np.full((len(ESTIMATED), len(each.focus)), np.nan)),
                        np.repeat(matches[each], len(each.focus)).reshape(2, -1),
                    ]
                )
                for each in self.equations
            ]
        )
        return dict(zip((*ESTIMATED, "similarity", "partner"), table, strict=True))

    def _matched(self, fit: Fit) -> tuple[dict[Equation, Any], dict[Equation, Array]]:
        """Each equation's weakest match and, where the fit has its topics, what locates them."""
        shared = match_topics(self.reference, fit.topics, self.words.totals)
        names_under = cache(lambda matching: matching.names(self.reference))
        matches, names = {}, {}
        for each in self.equations:
            matching, places = shared, [x.locate(self.reference) for x in each.named_topics]
            for at, topic in zip(places, each.named_topics, strict=True):
                matching = matching.following(at, topic.locate(fit.topics))
            pairs = [(matching.similarities[at], matching.partners[at]) for at in places]
            matches[each] = min(pairs, default=(np.nan, np.nan))
            if not matches[each][0] < LEAST_SIMILARITY:
                names[each] = names_under(matching)
        return matches, names

    def _over_draws(
        self, names: Mapping[Equation, Array], fit: Fit, report: Report | None
    ) -> dict[Equation, Array]:
        corrections = (Correction.UNBIASED, Correction.MEASUREMENT_ERROR)
        draws: dict[Equation, list[Array]] = {x: [] for x in names if x.correction in corrections}
        for done, topics in enumerate(fit.draws if draws else (), start=1):
            unbiased = UnbiasedShares.under(self.words, topics.astype(np.float64))
            for equation, found in draws.items():
                found.append(self._at_draw(equation, unbiased, names[equation]))
            del unbiased  # so that two draws' shares are never held at once
            if report:
                report(done / len(fit.draws))
        return {equation: rubin(np.array(found)) for equation, found in draws.items()}

    def _at_draw(self, equation: Equation, unbiased: UnbiasedShares, names: Array) -> Array:
        """The coefficients and their variances."""
        design, variance, items = equation.corrected
        if equation.correction == Correction.MEASUREMENT_ERROR:
            spare = len(names) - len(self.reference)
            controls = design.share_controls and design.share_controls + spare
            return equation.noisy.estimates(variance, items, unbiased, names, controls)
        outcome = design.variable(0, [unbiased.values(design.sources[0], names)[design.rows]])
        outcome = outcome - self.overfitting.get(equation, 0.0)
        residuals, influence = design.partial(outcome), design.influence[list(items)]
        return np.array([influence @ outcome, [variance.of(row, residuals) for row in influence]])

    def _at_equal_lengths(
        self, names: Mapping[Equation, Array], fit: Fit, index: int
    ) -> dict[Equation, Array]:
        chosen = [each for each in names if each.correction == Correction.EQUAL_LENGTHS]
        results: dict[Equation, Array] = {}
        for length, group in groupby(sorted(chosen, key=_length), _length):
            rng, members = task_rng(self.seed, index, Stream.SEARCH), list(group)
            scores = EqualLengths(self.words.counts, fit, length, rng)
            regressions = [(*x.corrected, self.overfitting.get(x, 0.0)) for x in members]
            found = scores.estimates(regressions, [names[x] for x in members])
            results |= {x: each[[0, 1, 1]] for x, each in zip(members, found, strict=True)}
        return results


def _length(equation: Equation) -> int:
    return equation.length


def rubin(draws: Array) -> Array:
    """Estimates, errors and sampling errors, from S x 2 x items coefficients and variances.

    This is the rule for multiple imputation of Rubin (1987), with draws of the topics.
    """
    coefficients, within, count = draws[:, 0], draws[:, 1].mean(axis=0), len(draws)
    between = (1 + 1 / count) * coefficients.var(axis=0, ddof=1) if count > 1 else 0.0
    within = np.where(within > 0, within, np.nan)  # a two-way variance can be negative
    estimates = np.where(np.isnan(within), np.nan, coefficients.mean(axis=0))
    return np.array([estimates, np.sqrt(within + between), np.sqrt(within)])
