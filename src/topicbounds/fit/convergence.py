"""Whether Markov chains agree, and how many independent draws they are worth.

Both follow Vehtari, Gelman, Simpson, Carpenter and Buerkner (2021): chains are split in half and
values replaced by the normal scores of their ranks. Each takes a chains x draws array, and is NaN
where a value is not finite or a chain has fewer than ``LEAST_DRAWS``.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from topicbounds.core.arrays import Array

LEAST_DRAWS = 4
LARGEST_R_HAT = 1.05  # above this, the chains disagree


def r_hat(chains: ArrayLike) -> float:
    """Split R-hat, for location or for spread, whichever is larger. It is 1 when chains agree."""
    halves = _halves(chains)
    if halves is None:
        return math.nan
    return max(_scale_reduction(halves), _scale_reduction(np.abs(halves - np.median(halves))))


def effective_sample_size(chains: ArrayLike) -> float:
    """The number of independent draws that would locate the centre as well."""
    halves = _halves(chains)
    if halves is None:
        return math.nan
    if np.ptp(halves) == 0:
        return float(halves.size)
    scores = _normal_scores(halves)
    within, pooled = _variances(scores)
    length = scores.shape[1]
    spectra = np.fft.rfft(scores - scores.mean(axis=1, keepdims=True), 2 * length)
    autocovariances = np.fft.irfft((np.abs(spectra) ** 2).mean(axis=0))[:length] / length
    correlations = 1 - (within - autocovariances) / pooled
    correlations[0] = 1
    # Geyer: sums of neighbouring correlations are positive and falling, until noise takes over.
    pairs = correlations[:-1:2] + correlations[1::2]
    time = 2 * np.minimum.accumulate(pairs).clip(min=0).sum() - 1
    return float(halves.size / max(time, 1 / math.log10(halves.size)))


def _halves(chains: ArrayLike) -> Array | None:
    values = np.asarray(chains, dtype=np.float64)
    if values.shape[1] < LEAST_DRAWS or not np.isfinite(values).all():
        return None
    half = values.shape[1] // 2
    return np.concatenate([values[:, :half], values[:, -half:]])


def _scale_reduction(halves: Array) -> float:
    if not np.ptp(halves, axis=1).any():
        return math.inf if np.ptp(halves) else 1.0
    within, pooled = _variances(_normal_scores(halves))
    return math.sqrt(pooled / within)


def _normal_scores(values: Array) -> Array:
    ordered = np.sort(values, axis=None)
    ranks = (ordered.searchsorted(values) + ordered.searchsorted(values, side="right") + 1) / 2
    return np.asarray(ndtri((ranks - 3 / 8) / (values.size + 1 / 4)))


def _variances(halves: Array) -> tuple[float, float]:
    """The variance within chains, and the estimate that also counts differences between them."""
    within = halves.var(axis=1, ddof=1).mean()
    return within, halves.var(axis=1).mean() + halves.mean(axis=1).var(ddof=1)
