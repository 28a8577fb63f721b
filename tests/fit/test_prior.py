import numpy as np
import pytest

from topicbounds import InputError, Posterior
from topicbounds.core.labels import make_labels
from topicbounds.core.model import DirichletFit
from topicbounds.fit.priors import prior_like


def posterior(**settings):
    fit = DirichletFit(np.full((500, 4), 99.0), np.full((4, 30), 99.0))
    return Posterior((fit,), make_labels((500, 30), None, None), 50, 7, settings, warnings=("x",))


def test_draws_have_the_priors_mean_herfindahl_index():
    prior = prior_like(posterior(alpha=1.25, eta=0.5))
    draws = [prior.draw(j) for j in range(prior.draws)]
    shares = np.mean([np.square(draw.shares).sum(axis=1) for draw in draws])
    topics = np.mean([np.square(draw.topics).sum(axis=1) for draw in draws])
    assert shares == pytest.approx((1.25 + 1) / (4 * 1.25 + 1), rel=0.01)
    assert topics == pytest.approx((0.5 + 1) / (30 * 0.5 + 1), rel=0.05)


def test_it_keeps_the_labels_and_stores_no_matrix():
    fitted = posterior(alpha=1.0, eta=0.1)
    prior = prior_like(fitted)
    assert (prior.labels, prior.seed, prior.warnings) == (fitted.labels, 7, ())
    assert prior.fits[0].share_parameters.strides == (0, 0)
    assert len({prior.group(j) for j in range(50)}) == 50


def test_unknown_priors_are_refused():
    with pytest.raises(InputError, match="does not record its eta"):
        prior_like(posterior(alpha=1.0))
