"""The Dirichlet priors of LDA: their defaults, checks and records, and draws from them alone."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Final, Literal, NamedTuple, TypeAlias

import numpy as np
from scipy.special import gammaln

from topicbounds.core.arrays import Array, normalize_rows
from topicbounds.core.errors import InputError, require_positive
from topicbounds.core.model import DirichletFit, Posterior

LEARN: Final = "learn"
PRIOR_LIMITS = (1e-6, 1e6)  # within these, float32 holds the products that the samplers form
FIRST_ALPHA, FIRST_ETA = 0.2, 0.05  # where learning starts
FIRST_CONCENTRATION = 10  # caps the sum of the first alpha, which would blur many topics
FIXED_ALPHA, FIXED_ETA = 1.0, 0.1  # for a prior that is neither stated nor learnt
Alpha: TypeAlias = float | Sequence[float] | Array | Literal["learn"]
Eta: TypeAlias = float | Literal["learn"]
Stated: TypeAlias = tuple[Alpha | None, Eta | None]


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
        alpha = [diagnostics[f"alpha_{topic}"] for topic in range(n_topics)]
        return cls(np.array(alpha), diagnostics["eta"])

    def as_diagnostics(self) -> dict[str, float]:
        """Named numbers, which a run folder keeps with each fit."""
        return {f"alpha_{at}": x for at, x in enumerate(self.alpha.tolist())} | {"eta": self.eta}


def is_learnt(prior: object) -> bool:
    return isinstance(prior, str) and prior == LEARN


def require_priors(alpha: Alpha, eta: Eta, n_topics: int) -> None:
    stated = [(x, y) for x, y in (("alpha", alpha), ("eta", eta)) if not is_learnt(y)]
    if isinstance(alpha, list | tuple) or np.ndim(alpha):
        values = np.asarray(alpha, dtype=object)
        if values.shape != (n_topics,):
            raise InputError(
                f"alpha has shape {values.shape}, for {n_topics} topics. Give one number, one "
                f"for each topic, or {LEARN!r}."
            )
        stated[:1] = [("alpha", each) for each in values]
    for name, value in stated:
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


def log_marginal(parameters: Array, prior: Array) -> float:
    """The log probability of sequences whose counts, plus the prior, are these rows."""
    rows = gammaln(math.fsum(prior.tolist())) - gammaln(parameters.sum(axis=1))
    return float((gammaln(parameters) - gammaln(prior)).sum() + rows.sum())


def dirichlet_like(shares: Array, noise: float = 0.0) -> Array:
    """The parameters that give these shares' mean, and their spread less the ``noise``."""
    mean = normalize_rows(shares.mean(axis=0, keepdims=True).clip(1e-4))[0]
    spread = (shares.var(axis=0).sum() - noise) / max(1 - mean @ mean, 1e-12)
    return mean * (1 / np.clip(spread, 1e-3, 0.98) - 1)


def with_default_priors(
    alpha: Alpha | None, eta: Eta | None, can_learn: bool = True
) -> tuple[Alpha, Eta]:
    """Alpha is learnt unless it is stated, since a wrong one shrinks every difference between
    documents. Eta is learnt with it; beside a stated alpha it is fixed too."""
    if alpha is None:
        alpha = LEARN if can_learn else FIXED_ALPHA
    if eta is None:
        eta = LEARN if is_learnt(alpha) else FIXED_ETA
    return alpha, eta


def prior_like(posterior: Posterior) -> Posterior:
    """Independent draws from the prior alone, which show what the data added to a range.

    They have the posterior's labels, number and seed. Learnt priors are those of its first fit.
    """
    priors = {name: recorded_prior(posterior, name) for name in ("alpha", "eta")}
    if missing := [name for name, prior in priors.items() if prior is None]:
        raise InputError(
            "The prior cannot be drawn from, because this model does not record its "
            f"{' or '.join(missing)}. Fit the counts with topicbounds to compare with the prior."
        )
    model = posterior.mean()
    shares = np.broadcast_to(np.asarray(priors["alpha"], np.float64), model.shares.shape)
    topics = np.broadcast_to(np.asarray(priors["eta"], np.float64), model.topics.shape)
    fits = tuple(DirichletFit(shares, topics, group) for group in range(posterior.draws))
    settings = {"method": "prior", "topics": len(topics), **priors}
    return Posterior(fits, posterior.labels, posterior.draws, posterior.seed, settings)


def recorded_prior(posterior: Posterior, name: str) -> Any:
    return posterior.settings.get(f"learnt_{name}", posterior.settings.get(name))
