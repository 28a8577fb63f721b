"""Statistics with no unbiased form, scored on the same number of words from every document.

Equal lengths remove the effect of length, as in Hansen, McMahon and Prat (2018), "Transparency and
deliberation within the FOMC". The scores are still attenuated, and biased by an amount that depends
on the topic. Both are sized on documents simulated from the fit, whose true values are known.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.model import dirichlet_rows
from topicbounds.core.parallel import Stream, checkpoint, task_rng
from topicbounds.corrections.coding import coded_sources
from topicbounds.corrections.correction import Case, Correction, Scoring, correcting
from topicbounds.fit.ensemble import mean_shares
from topicbounds.fit.simulate import draw_counts
from topicbounds.statistics.regression.least_squares import Design

TOO_SHORT = 0.01  # the share of the documents that may be left out to keep the others longer
LEAST_LENGTH = 5
SUBSAMPLES, SIMULATIONS = 8, 4
_SUBSAMPLING = 3  # the random stream, which all fits share to differ by their topics alone
LEAST_CORRELATION = 0.2  # of simulated scores with the true values


@correcting
class EqualLengths(Correction):
    name, brief, repeatable = "equal lengths", "at equal lengths", False
    sentence = (
        "we score random subsamples of equal length, following Hansen, McMahon and Prat (2018), "
        "and remove the bias found in documents simulated from the fit"
    )

    def applies(self, design: Design) -> bool:
        outcome = [design.sources[at] for at in design.factors[0]]
        unbiased = len(outcome) == 1 and outcome[0].degree
        return design.linear and not unbiased and not coded_sources(design)

    def words_needed(self, design: Design, lengths: Array) -> int:
        return max(int(np.quantile(lengths, TOO_SHORT, method="lower")), LEAST_LENGTH)

    def needs_jackknife(self, design: Design) -> bool:
        return True

    def estimate(self, cases: Sequence[Case], scoring: Scoring) -> list[Array]:
        """They are NaN where scores of so few words say next to nothing about the statistic."""
        found = list[Array]()
        for length, group in groupby(cases, lambda each: each.regression.length):
            own = list(group)
            subsampled = _outcomes(own, _subsampled(scoring, length, SUBSAMPLES))
            draws = _outcomes(own, _subsampled(scoring, length, 1, *scoring.member.draws))
            simulated = _outcomes(own, _simulated(scoring, length))
            found += map(_calibrated, own, subsampled, draws, simulated)
        return found

    def outcome(self, case: Case, doubled: Scoring) -> Array:
        scores = _subsampled(doubled, case.regression.length, SUBSAMPLES)
        return _outcomes([case], scores)[0].mean(axis=0)


def _outcomes(cases: Sequence[Case], scores: Iterator[Array]) -> list[Array]:
    """For each case, scores x N. One set of scores is held at a time."""
    designs = [(each.regression.corrected.design, each.names) for each in cases]
    rows = [[x.variable(0, x.evaluate(shares, names)) for x, names in designs] for shares in scores]
    return [np.array(own) for own in zip(*rows, strict=True)]


def _subsampled(scoring: Scoring, length: int, count: int, *draws: Array) -> Iterator[Array]:
    """Of ``count`` subsamples, the scores under the fit's topics and then under any ``draws``."""
    member, rng = scoring.member, task_rng(scoring.seed, _SUBSAMPLING, Stream.DRAW)
    for _ in range(count):
        taken = subsample(scoring.words.counts, length, rng)
        yield from (mean_shares(taken, each, member.alpha) for each in (member.topics, *draws))


def _simulated(scoring: Scoring, length: int) -> Iterator[Array]:
    """In turn: shares from the fit's posterior, and the scores of words drawn from them."""
    member, rng = scoring.member, task_rng(scoring.seed, _SUBSAMPLING, Stream.SEARCH)
    parameters = member.share_parameters(scoring.words.counts)
    for _ in range(SIMULATIONS):
        yield (shares := dirichlet_rows(parameters, rng))
        counts = draw_counts(shares, member.topics, np.full(len(shares), length), rng)
        yield mean_shares(counts, member.topics, member.alpha)


def _calibrated(case: Case, subsampled: Array, under_draws: Array, simulated: Array) -> Array:
    """Take out both biases, undo the attenuation, and widen the interval by each bias."""
    own, influences = case.regression.corrected, case.regression.influences
    true, scored = simulated[0::2], simulated[1::2]
    left, right = own.design.partial(true).ravel(), own.design.partial(scored).ravel()
    if not left @ right > LEAST_CORRELATION * np.linalg.norm(left) * np.linalg.norm(right):
        return np.full((3, len(influences)), np.nan)
    attenuation, outcome = left @ right / (left @ left), subsampled.mean(axis=0) - case.overfitting
    residuals = own.design.partial(outcome)
    sampling = np.array([own.variance.error(row, residuals) for row in influences])
    moved = (under_draws - under_draws[0]) @ influences.T
    bias = influences @ (scored - attenuation * true).mean(axis=0)
    doubt = np.abs(bias) + np.abs((influences * case.overfitting).sum(axis=1))
    topics = np.sqrt(np.square(moved).sum(axis=0) / max(len(moved) - 1, 1))
    found = [influences @ outcome - bias, sampling + doubt / own.variance.critical, topics]
    return np.array(found) / attenuation


def subsample(counts: sparse.csr_array, length: int, rng: np.random.Generator) -> sparse.csr_array:
    """``length`` words of each document without replacement, or all those of a shorter one."""
    lengths = counts.sum(axis=1, dtype=np.int64)
    tokens, starts = counts.indices.repeat(counts.data), np.cumsum(lengths) - lengths
    rows, terms = [], []
    for taken in range(min(length, lengths.max())):  # Fisher-Yates, in all documents at once
        checkpoint()
        left = np.flatnonzero(lengths > taken).astype(np.int32)
        chosen = starts[left] + rng.integers(taken, lengths[left])
        rows.append(left)
        terms.append(tokens[chosen])
        tokens[chosen] = tokens[starts[left] + taken]
    cells = np.concatenate(rows), np.concatenate(terms)
    return sparse.csr_array((np.ones(len(cells[0]), np.int32), cells), shape=counts.shape)
