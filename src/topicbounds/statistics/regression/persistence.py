"""How persistent a regression's scores are, and how many cosines its errors can therefore use.

The residuals are modelled as white noise plus an autoregression, since the noise of short documents
hides a slow movement from the first autocorrelation. Only what they share with the regressor
counts: the scores' autocovariance at each lag is the product of the two.
"""

from typing import NamedTuple

import numpy as np
from scipy.fft import dct
from scipy.special import stdtrit

from topicbounds.core.arrays import Array

MOST_PERIODS, MOST_COSINES = 1_000, 200  # more periods are merged, which keeps slow movements
# Of the long-run variance, by the cosines that are used; and the ratio where the regressor drifts.
LEAST_SEEN, MOST_STRAY = 0.8, 1.1
LEAST_COSINES, LEAST_OBSERVATIONS = 4, 30
# Likelihood ratio statistics against white noise, which passes them in about 25% and 3% of samples.
DETECTED, CLEAR = 1.5, 5.5
_ROOTS = (-0.6, -0.3, 0.2, 0.4, 0.55, 0.7, 0.8, 0.87, 0.92, 0.95, 0.97, 0.985, 0.993, 0.998)
_SHARES = np.array([0, 0.004, 0.01, 0.02, 0.04, 0.07, 0.11, 0.16, 0.23, 0.32, 0.45, 0.6, 0.8, 1])


class Persistence(NamedTuple):
    cosines: int
    seen: float
    inflation: float  # of the variance, over that with independent periods
    evidence: float  # that the residuals are not white noise
    too_strong: bool  # for any test to be valid


def persistence(periods: Array, influence: Array, residuals: Array, root: Array) -> Persistence:
    """``periods`` numbers each observation's from 0; the vectors are times the ``root`` weights."""
    sizes = np.sqrt(np.bincount(periods, root * root))
    regressor, errors = (np.bincount(periods, root * x) / sizes for x in (influence, residuals))
    count, own = len(errors), np.correlate(regressor, regressor, "full")[len(errors) - 1 :]
    share, slow, evidence = _slow_part(errors, regressor)
    products = share * slow * own * (errors @ errors) / count
    within = max(influence @ influence - own[0], 0)  # what no common shock can move
    products[0] = own[0] * (errors @ errors) / count + within * np.mean(np.square(residuals))
    if not (products[0] > 0 and own[0] > 1e-12 * within):
        products, own = np.eye(count)[0], np.eye(count)[0]
    spectrum, usual = _spectrum(products), round(0.4 * count ** (2 / 3))
    # A slow regressor meets the residuals at a few frequencies, where any drift is hard to see.
    frequencies = np.square(dct(regressor, norm="ortho"))
    drifts = frequencies[: 1 + LEAST_COSINES].sum() > 0.5 * (influence @ influence)
    cosines, seen = _cosines(spectrum, drifts)
    if drifts:
        cosines = min(cosines, max(usual // 2, LEAST_COSINES + 2))
    if count < len(residuals):  # groups within the periods can drift apart, which no mean shows
        part, lagged, shown = _slow_part(np.bincount(periods, influence * residuals), 0 * errors)
        of_scores = _cosines(_spectrum(np.append(1, part * lagged[1:] * (shown > CLEAR))))[0]
        cosines = min(cosines, max(of_scores, usual))
    # The effective number of observations of what moves slowly in the residuals.
    observations = count * own[0] / max(_spectrum(slow * own)[0], 1e-9 * own[0])
    inflation, few = spectrum[0] / products[0], observations < LEAST_OBSERVATIONS or seen < 0.75
    too_strong = evidence > CLEAR and inflation > 2 and few
    return Persistence(cosines, seen, inflation, evidence, too_strong)


def merged(periods: Array) -> Array:
    count = int(periods.max()) + 1
    return periods if count <= MOST_PERIODS else periods * MOST_PERIODS // count


def _slow_part(series: Array, regressor: Array) -> tuple[float, Array, float]:
    """Its share of the variance, its autocorrelations and the evidence, by Whittle's likelihood."""
    count, lags = len(series), np.arange(len(series))
    power, taken = (np.square(dct(x, norm="ortho")[1:]) for x in (series, regressor))
    left = 1 - 0.95 * taken / max(taken.sum(), 1e-300)  # residuals lack the regressor's frequencies
    roots, shares = np.array(_ROOTS)[:, None, None], _SHARES[:, None]
    slow = (1 - roots**2) / (1 + roots**2 - 2 * roots * np.cos(np.pi * lags[1:] / count))
    models = (1 - shares + shares * slow) * left
    scales = (power / models).mean(axis=2)
    costs = np.log(models).sum(axis=2) + (count - 1) * np.log(scales + 1e-300)
    at, share = np.unravel_index(costs.argmin(), costs.shape)
    evidence = float(costs[0, 0] - costs.min())
    return _SHARES[share] * (evidence > DETECTED), _ROOTS[at] ** lags, evidence


def _spectrum(covariances: Array) -> Array:
    """At the frequency of each cosine, from zero."""
    return dct(np.append(covariances, 0), type=1)[:-1]


def _cosines(spectrum: Array, strict: bool = False) -> tuple[int, float]:
    """How many to use, and the share of the spectrum at zero that their mean sees.

    Few have a large critical value, and many stray from the spectrum at zero.
    """
    used = spectrum[1 : MOST_COSINES + 1]
    counts = np.arange(1, len(used) + 1)
    seen = np.maximum(np.cumsum(used) / counts / max(spectrum[0], 1e-300), 0.05)
    strays = np.maximum(seen, 1 / seen)
    far = strays > MOST_STRAY if strict else seen < LEAST_SEEN
    costs = np.where(far.cumsum(), np.inf, stdtrit(counts, 0.975) ** 2 * strays)
    count = min(max(int(costs.argmin()) + 1, LEAST_COSINES), len(used))
    return count, float(min(seen[count - 1], 1))
