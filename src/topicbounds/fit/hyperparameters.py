"""The Dirichlet priors of LDA: checking those that are stated, and learning those that are not.

Learning is the fixed-point iteration of Minka (2000), "Estimating a Dirichlet distribution",
equation 55, on the distinct counts as in Wallach (2008), "Structured topic models for language".
"""

import math
from collections.abc import Mapping, Sequence
from typing import Final, Literal, NamedTuple, TypeAlias

import numpy as np
from scipy.special import digamma

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, require_positive

LEARN: Final = "learn"
PRIOR_LIMITS = (1e-6, 1e6)  # within these, float32 holds the products that the samplers form
LEARNT_LIMITS = (1e-4, 1e4)  # the estimate runs to zero or infinity for some counts
FIRST_ALPHA, FIRST_ETA = 0.2, 0.05  # where learning starts
FIRST_CONCENTRATION = 10  # caps the sum of the first alpha, which would blur many topics
FIXED_POINT_STEPS = 10
NEGLIGIBLE = 1e-9  # an expected count

Alpha: TypeAlias = float | Sequence[float] | Array | Literal["learn"]
Eta: TypeAlias = float | Literal["learn"]


class Priors(NamedTuple):
    alpha: Array  # K: the prior of a document's shares
    eta: float  # the symmetric prior of a topic

    @classmethod
    def first(cls, alpha: Alpha, eta: Eta, n_topics: int) -> "Priors":
        """The stated priors, or the values from which they are learnt."""
        guess = min(FIRST_ALPHA, FIRST_CONCENTRATION / n_topics)
        shares = np.asarray(guess if is_learnt(alpha) else alpha, np.float64)
        return cls(np.full(n_topics, shares), FIRST_ETA if is_learnt(eta) else float(eta))

    @classmethod
    def from_diagnostics(cls, diagnostics: Mapping[str, float], n_topics: int) -> "Priors":
        return cls(np.array([diagnostics[key] for key in _keys(n_topics)]), diagnostics["eta"])

    def as_diagnostics(self) -> dict[str, float]:
        """Named numbers, which a run folder keeps with each fit."""
        return dict(zip(_keys(len(self.alpha)), self.alpha.tolist(), strict=True), eta=self.eta)


def _keys(n_topics: int) -> list[str]:
    return [f"alpha_{topic}" for topic in range(n_topics)]


def is_learnt(prior: object) -> bool:
    return isinstance(prior, str) and prior == LEARN


def require_priors(alpha: Alpha, eta: Eta, n_topics: int) -> None:
    if isinstance(alpha, list | tuple) or np.ndim(alpha):
        values = np.asarray(alpha, dtype=object)
        if values.shape != (n_topics,):
            raise InputError(
                f"alpha has shape {values.shape}, for {n_topics} topics. Give one number, one "
                f"for each topic, or {LEARN!r}."
            )
        for value in values:
            _require_number("alpha", value)
    elif not is_learnt(alpha):
        _require_number("alpha", alpha)
    if not is_learnt(eta):
        _require_number("eta", eta)


def _require_number(name: str, value: object) -> None:
    if isinstance(value, str):
        raise InputError(f"{name} must be a number above zero or {LEARN!r}, not {value!r}.")
    require_positive(name, value)
    least, most = PRIOR_LIMITS
    if not least <= value <= most:  # type: ignore[operator]
        raise InputError(f"{name} must lie between {least:g} and {most:g}, not {value!r}.")


def as_setting(prior: Alpha | Eta) -> float | list[float] | str:
    """A prior as a JSON value."""
    return LEARN if is_learnt(prior) else np.asarray(prior, np.float64).tolist()


def learnt_settings(
    alpha: Alpha, eta: Eta, diagnostics: Mapping[str, float], n_topics: int
) -> dict[str, object]:
    """What a posterior records of the priors that its first fit learnt."""
    if not (is_learnt(alpha) or is_learnt(eta)):
        return {}
    priors = Priors.from_diagnostics(diagnostics, n_topics)
    learnt = {"learnt_alpha": (alpha, priors.alpha.tolist()), "learnt_eta": (eta, priors.eta)}
    return {name: value for name, (stated, value) in learnt.items() if is_learnt(stated)}


def concentration(prior: Array) -> float:
    """The sum of a prior, rounded once."""
    return math.fsum(prior.tolist())


def update_alpha(counts: Array, alpha: Array) -> Array:
    """Move the prior (K) towards the one under which D x K counts are most likely."""
    return _fixed_point(counts, np.einsum("dk->d", counts), alpha, 1)


def update_eta(counts: Array, eta: float) -> float:
    """The same for a symmetric prior on the columns of V x K counts."""
    totals = np.einsum("vk->k", counts, dtype=np.promote_types(counts.dtype, np.int32))
    return float(_fixed_point(counts.reshape(-1, 1), totals, np.array([eta]), len(counts))[0])


def _fixed_point(counts: Array, totals: Array, prior: Array, copies: int) -> Array:
    """Each column of counts has a prior, of which each total has this many copies."""
    size, (totals, total_repeats) = len(prior), np.unique(totals, return_counts=True)
    columns, values, repeats = _distinct(counts)
    # The totals are one more column. A count rises from zero, so a zero is taken away for each.
    columns = np.concatenate([columns, np.full(len(totals), size)])
    repeats = np.concatenate([repeats, total_repeats])
    repeats = np.concatenate([repeats, -np.bincount(columns, repeats)])
    columns = np.concatenate([columns, np.arange(size + 1)])
    values, priors = np.concatenate([values, totals, np.zeros(size + 1)]), np.append(prior, 0.0)
    for _ in range(FIXED_POINT_STEPS):
        priors[size] = copies * priors[:size].sum()
        rises = np.bincount(columns, repeats * digamma(values + priors[columns]))
        priors = (priors * rises / (copies * rises[size])).clip(*LEARNT_LIMITS)
    return priors[:size]


def _distinct(counts: Array) -> tuple[Array, Array, Array]:
    """The columns and values of the counts that matter, whole or expected, and their repeats."""
    if counts.dtype.kind == "f":
        rows, columns = np.nonzero(counts > NEGLIGIBLE)
        return columns, counts[rows, columns], np.ones(len(rows))
    sizes = counts.max(axis=0).astype(np.intp) + 1  # each column has its own stretch of one tally
    starts = sizes.cumsum() - sizes
    tally = np.bincount((counts + starts).ravel())
    tally[starts] = 0
    places = np.flatnonzero(tally)
    columns = np.searchsorted(starts, places) - 1
    return columns, places - starts[columns], tally[places]
