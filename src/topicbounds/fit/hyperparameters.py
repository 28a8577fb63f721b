"""The Dirichlet priors of LDA, stated or to be learnt: their checks, and how they are recorded."""

import math
from collections.abc import Mapping, Sequence
from typing import Final, Literal, NamedTuple, TypeAlias

import numpy as np

from topicbounds.core.arrays import Array, normalize_rows
from topicbounds.core.errors import InputError, require_positive

LEARN: Final = "learn"
PRIOR_LIMITS = (1e-6, 1e6)  # within these, float32 holds the products that the samplers form
FIRST_ALPHA, FIRST_ETA = 0.2, 0.05  # where learning starts
FIRST_CONCENTRATION = 10  # caps the sum of the first alpha, which would blur many topics

Alpha: TypeAlias = float | Sequence[float] | Array | Literal["learn"]
Eta: TypeAlias = float | Literal["learn"]
Stated: TypeAlias = tuple[Alpha, Eta]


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
    require_prior_size(name, value)


def require_prior_size(name: str, value: object) -> None:
    require_positive(name, value)
    least, most = PRIOR_LIMITS
    if not least <= value <= most:  # type: ignore[operator]
        raise InputError(f"{name} must lie between {least:g} and {most:g}, not {value!r}.")


def as_setting(prior: Alpha | Eta) -> float | list[float] | str:
    """A prior as a JSON value."""
    return LEARN if is_learnt(prior) else np.asarray(prior, np.float64).tolist()


def concentration(prior: Array) -> float:
    """The sum of a prior, rounded once."""
    return math.fsum(prior.tolist())


def dirichlet_like(shares: Array, noise: float = 0.0) -> Array:
    """The parameters that give these shares' mean, and their spread less the ``noise``."""
    mean = normalize_rows(shares.mean(axis=0, keepdims=True).clip(1e-4))[0]
    spread = (shares.var(axis=0).sum() - noise) / max(1 - mean @ mean, 1e-12)
    return mean * (1 / np.clip(spread, 1e-3, 0.98) - 1)
