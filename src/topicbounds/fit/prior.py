"""The prior of a fit: its default, draws from it alone, and whether the counts reject it."""

from typing import Any

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.errors import AUDIT, Caution, InputError
from topicbounds.core.posterior import DirichletFit, Posterior
from topicbounds.fit.em import word_scores
from topicbounds.fit.hyperparameters import LEARN, Alpha, Eta, Stated, is_learnt

FIXED_ALPHA, FIXED_ETA = 1.0, 0.1  # for a prior that is neither stated nor learnt

# The shares' variance over what the prior implies. Variational topics are too distinct, which takes
# the ratio as low as 0.6 for short documents that were simulated from the stated prior.
LEAST_RATIO, LARGEST_RATIO = 0.4, 1.25
STANDARD_ERRORS = 3


def with_default_priors(alpha: Alpha | None, eta: Eta | None, can_learn: bool = True) -> Stated:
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


def prior_warnings(posterior: Posterior, counts: sparse.csr_array) -> tuple[Caution, ...]:
    """A warning if the D x V counts that were fitted reject the stated prior on the shares.

    They do when the shares' variance about the prior's mean, over what the prior implies, lies more
    than ``STANDARD_ERRORS`` above ``LARGEST_RATIO`` or below ``LEAST_RATIO``.
    """
    stated, topics = posterior.settings.get("alpha"), posterior.mean().topics
    paired = counts[counts.sum(axis=1) > 1]
    if stated is None or is_learnt(stated) or len(topics) == 1 or paired.shape[0] < 2:
        return ()
    alpha = np.full(len(topics), np.asarray(recorded_prior(posterior, "alpha"), np.float64))
    implied = (1 - alpha @ alpha / alpha.sum() ** 2) / (alpha.sum() + 1)
    squares = _squared_deviations(paired, topics, alpha / alpha.sum()) / implied
    ratio, margin = squares.mean(), STANDARD_ERRORS * squares.std(ddof=1) / len(squares) ** 0.5
    if ratio - margin > LARGEST_RATIO:
        size, effect = f"{ratio:.1f} times", "shrinks differences between documents"
    elif ratio + margin < LEAST_RATIO:
        size, effect = f"{max(ratio, 0):.0%} of", "exaggerates differences between documents"
    else:
        return ()
    fact = (
        f"The counts reject the stated prior: the shares' variance about its mean is {size} what "
        f"it implies. Such a prior {effect}, and most between short ones."
    )
    return (Caution(fact, AUDIT),)


def _squared_deviations(counts: sparse.csr_array, topics: Array, centre: Array) -> Array:
    """Unbiased estimates (D), under no prior, of the squared distance of shares from a centre.

    A word's row of ``scores`` has its document's shares less the centre as its mean, and two
    words of a document are independent, so the product of their rows has the mean that is wanted.
    """
    lengths = counts.sum(axis=1, dtype=np.float64)
    scores = word_scores(topics, counts.sum(axis=0) + 1) - centre
    pairs = np.square(counts @ scores).sum(axis=1) - counts @ np.square(scores).sum(axis=1)
    return pairs / (lengths * (lengths - 1))
