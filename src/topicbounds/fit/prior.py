"""Draws from the prior alone, which show what the data added to a range."""

import numpy as np

from topicbounds.errors import InputError
from topicbounds.posterior import DirichletFit, Posterior


def prior_like(posterior: Posterior) -> Posterior:
    """The same labels, shape, priors, draws and seed, with no data.

    Draws from the prior are independent, so each is a group of its own.
    """
    if missing := [name for name in ("alpha", "eta") if posterior.settings.get(name) is None]:
        raise InputError(
            "The prior cannot be drawn from, because this model does not record its "
            f"{' or '.join(missing)}. Fit the counts with topicbounds to compare with the prior."
        )
    alpha, eta, first = posterior.settings["alpha"], posterior.settings["eta"], posterior.fits[0]
    shares = np.broadcast_to(np.asarray(alpha, np.float64), first.share_parameters.shape)
    topics = np.broadcast_to(np.asarray(eta, np.float64), first.topic_parameters.shape)
    fits = tuple(DirichletFit(shares, topics, group) for group in range(posterior.draws))
    settings = {"method": "prior", "topics": len(topics), "alpha": alpha, "eta": eta}
    return Posterior(fits, posterior.labels, posterior.draws, posterior.seed, settings)
