import numpy as np
from scipy import sparse

from topicbounds.kernels.products import single_product


def test_the_product_is_scipys_to_single_precision():
    rng = np.random.default_rng(0)
    counts, scores = rng.poisson(0.5, (30, 40)).astype(np.int32), rng.normal(size=(40, 19))
    product = single_product(sparse.csr_array(counts), scores)
    np.testing.assert_allclose(product, counts @ scores, atol=1e-5)
