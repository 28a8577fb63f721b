from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import softmax, xlogy

from topicbounds import Corpus, Entropy, Factorization, Herfindahl, Restarts
from topicbounds.identified_set.certificates.certificate import Goal
from topicbounds.identified_set.search.profile import ProfilePath
from topicbounds.identified_set.search.restarts import maximize_likelihood
from topicbounds.statistics.measure import Measure, NamedTopic


@dataclass(frozen=True, eq=False, kw_only=True)
class Given(Measure):
    function: Callable
    slopes: Callable
    name: str = "given"
    items: tuple = ("it",)

    def values(self, shares, topics):
        return np.array([self.function(shares, topics)])

    def gradient(self, shares, topics, item):
        return self.slopes(shares, topics)


def first_term(offset=0.0, **options):
    """The first term's probability in the first document, which needs both factors."""

    def slopes(shares, topics):
        by_share, by_topic = np.zeros_like(shares), np.zeros_like(topics)
        by_share[0], by_topic[:, 0] = topics[:, 0], shares[0]
        return by_share, by_topic

    options.setdefault("function", lambda shares, topics: shares[0] @ topics[:, 0] - offset)
    return Given(slopes=slopes, **options)


def fitted(counts, topics):
    corpus = Corpus(counts)
    return corpus, maximize_likelihood(corpus, topics, np.random.default_rng(0), Restarts())


def trace(problem, measure, sign, loss=10):
    """The values and losses along a path, and its witnesses."""
    corpus, start = problem
    path = list(ProfilePath(corpus, start, Goal(measure, 0, sign), loss))
    values = np.array([measure.value(each.shares, each.topics, 0) for each in path])
    logliks = np.array([each.diagnostics["loglik"] for each in path])
    return values, logliks.max(initial=-np.inf) - logliks, path


@pytest.fixture(scope="module")
def binomial():
    """One topic, with 300 of 1,000 tokens on the first term."""
    return fitted([[100, 200, 100], [200, 100, 300]], 1)


def binomial_loss(p):
    return 300 * np.log(0.3 / p) + 700 * np.log(0.7 / (1 - p))


def mixture(length, terms):
    rng = np.random.default_rng(0)
    product = rng.dirichlet(np.full(3, 0.5), 40) @ rng.dirichlet(np.full(terms, 0.3), 3)
    return fitted(rng.multinomial(length, product), 3)


@pytest.mark.parametrize("sign", [-1, 1])
def test_the_path_is_the_binomial_profile(binomial, sign):
    values, losses, path = trace(binomial, first_term(), sign)
    np.testing.assert_allclose(losses, binomial_loss(values), atol=0.01)
    assert 15 <= len(path) <= 40 and (sign * (values - 0.3) > -1e-6).all()
    assert losses[losses <= 10].max() >= 9.8 and 20 <= losses.max() < 30
    assert np.diff(np.sort(losses)).max() < 4
    assert all(each.diagnostics["converged"] for each in path)


def test_a_signed_path_goes_on_to_just_past_zero(binomial):
    measure = first_term(0.1, signed=True)
    values, losses, _ = trace(binomial, measure, -1)
    assert losses[values < 0].min() == pytest.approx(binomial_loss(0.1), rel=0.05)
    assert trace(binomial, measure, 1)[1].max() < 30


def test_a_sign_that_cannot_change_is_given_up(binomial):
    values, _, path = trace(binomial, first_term(-0.5, signed=True), -1)
    assert values.min() > 0.5 and len(path) < 70


def test_points_match_a_general_constrained_optimizer():
    counts = np.array([[30, 5, 9, 2], [4, 25, 8, 12], [15, 15, 3, 9], [9, 20, 12, 4]])
    measure = first_term()
    values, _, path = trace(fitted(counts, 2), measure, -1, loss=3)

    def factors(x):
        return softmax(x[:8].reshape(4, 2), axis=1), softmax(x[8:].reshape(2, 4), axis=1)

    for value, witness in list(zip(values, path, strict=True))[4::6]:
        solved = minimize(
            lambda x: -xlogy(counts, np.matmul(*factors(x))).sum(),
            np.log(0.02 + np.concatenate([witness.shares.ravel(), witness.topics.ravel()])),
            constraints={
                "type": "eq",
                "fun": lambda x, at=value: measure.value(*factors(x), 0) - at,
            },
            method="SLSQP",
        )
        assert witness.diagnostics["loglik"] == pytest.approx(-solved.fun, abs=0.02)


@pytest.mark.parametrize(("length", "terms"), [(300, 30), (25, 400)], ids=["dense", "sparse"])
@pytest.mark.parametrize("statistic", [Herfindahl(), Entropy()])
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_path_ends_at_the_loss_or_at_the_statistics_limit(length, terms, statistic, sign):
    corpus, start = problem = mixture(length, terms)
    measure = statistic.measures(Factorization(start.shares, start.topics))[0]
    values, losses, path = trace(problem, measure, sign)
    limits = [measure.value(row, start.topics, 0) for row in (np.eye(3), np.full((1, 3), 1 / 3))]
    furthest = (sign * values[losses <= 10]).max()
    at_limit = furthest > max(sign * limit for limit in limits) - 0.005
    assert at_limit or losses[losses <= 10].max() > 9.8
    for each in path:
        loglik = xlogy(corpus.counts.toarray(), each.shares @ each.topics).sum()
        assert each.diagnostics["loglik"] == pytest.approx(loglik, abs=1e-7)


def test_a_path_stops_where_the_statistic_is_undefined(binomial):
    measure = first_term(function=lambda _, topics: topics[0, 0] if topics[0, 0] < 0.33 else np.nan)
    values, _, path = trace(binomial, measure, 1)
    assert 0.327 < values.max() < 0.33 and not path[-1].diagnostics["converged"]
    assert trace(binomial, first_term(function=lambda *_: np.nan), 1)[2] == []


def test_a_constant_gives_one_point(binomial):
    constant = Given(function=lambda *_: 1.0, slopes=lambda *_: (None, None))
    assert len(trace(binomial, constant, 1)[2]) == 1


def test_a_name_stays_with_its_topic():
    problem = fitted([[22, 78, 0], [18, 0, 82]], 2)
    named = NamedTopic("first", np.array([0]))
    owner = named.locate(problem[1].topics)
    slope = np.zeros((2, 3))
    slope[owner, 0] = 1
    measure = Given(
        function=lambda _, topics: topics[owner, 0],
        slopes=lambda *_: (None, slope),
        named_topics=(named,),
    )
    path = trace(problem, measure, -1)[2]
    assert np.ptp(path[-1].topics[:, 0]) < 2e-3 and not path[-1].diagnostics["converged"]
    assert {named.locate(each.topics) for each in path} == {owner}
