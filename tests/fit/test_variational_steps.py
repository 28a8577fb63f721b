import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import digamma, softmax

from topicbounds.fit.priors import Priors
from topicbounds.fit.variational.updates import Block, DenseBlock, State, Updates


def expected_logs(parameters, axis):
    return digamma(parameters) - digamma(parameters.sum(axis=axis, keepdims=True))


@pytest.mark.parametrize("kind", [Block, DenseBlock])
@pytest.mark.parametrize("soft", [False, True])
@given(
    seed=st.integers(0, 1000), topics=st.sampled_from([1, 3, 16, 40]), least=st.floats(0.06, 1e4)
)
def test_a_sweep_is_the_textbook_update(kind, soft, seed, topics, least):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(1, (7, 9)) + np.eye(7, 9, dtype=int)
    state = State(*(least * np.exp(rng.uniform(0, 6, (rows, topics))) for rows in (7, 9)))
    if soft:
        logs = np.log(state.documents)[:, None] + np.log(state.terms / state.terms.sum(axis=0))
    else:
        logs = expected_logs(state.documents, 1)[:, None] + expected_logs(state.terms, 0)
    expected = counts[:, :, None] * softmax(logs, axis=2)

    matrix, updated = sparse.csr_array(counts.astype(np.int32)), state.copy()
    blocks = [kind(matrix, rows, topics) for rows in (slice(0, 3), slice(3, 7))]
    Updates(blocks, Priors.first(0.05, 0.01, state.terms.shape[1])).sweep(
        state, updated, 0.0, soft=soft
    )
    np.testing.assert_allclose(updated.documents, 0.05 + expected.sum(axis=1), rtol=2e-5)
    np.testing.assert_allclose(updated.terms, 0.01 + expected.sum(axis=0), rtol=2e-5)


def test_weights_that_all_underflow_keep_their_proportions():
    """exp(digamma(0.005)) is 1e-87."""
    state = State(np.ones((1, 2)), np.array([[0.005, 0.00501], [1.0, 1.0]]))
    block = Block(sparse.csr_array(np.array([[1, 0]], np.int32)), slice(0, 1), 2)
    updated = state.copy()
    Updates([block], Priors.first(1.0, 0.001, state.terms.shape[1])).sweep(state, updated, 0.0)
    expected = softmax(expected_logs(state.terms, 0)[0])
    np.testing.assert_allclose(updated.documents[0] - 1, expected, rtol=1e-4)
