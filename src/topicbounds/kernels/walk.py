"""The random walk of Laursen and Hobolth over exact factorizations."""

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.kernels.compiler import kernel

_NEAR_SINGULAR = 1 - 1e-6  # c = 1 would replace one topic by the other


@kernel
def sweep(by_topic: Array, topics: Array, mixing: Array, partners: Array, places: Array) -> None:
    """Mix each topic i with ``partners[i]``, in place; ``by_topic`` is ``shares.T``.

    Topic i becomes ``(1 - c) topic_i + c topic_j``, with c at fraction ``places[i]`` of the
    interval that keeps both factors non-negative.
    """
    for i in range(len(topics)):
        j = partners[i]
        low, high = -np.inf, _NEAR_SINGULAR
        for term in range(topics.shape[1]):
            if topics[i, term] < topics[j, term] - 1e-300:
                low = max(low, max(topics[i, term], 0.0) / (topics[i, term] - topics[j, term]))
        for document in range(by_topic.shape[1]):
            if by_topic[i, document] > 1e-300:
                other = max(by_topic[j, document], 0.0)
                high = min(high, other / (by_topic[i, document] + other))
        low = max(low, -1e3)  # only topics that are all but equal have more room than this
        c = low + (high - low) * places[i]
        for term in range(topics.shape[1]):
            topics[i, term] += c * (topics[j, term] - topics[i, term])
        for k in range(len(mixing)):
            mixing[i, k] += c * (mixing[j, k] - mixing[i, k])
        for document in range(by_topic.shape[1]):
            moved = by_topic[i, document] * c / (1 - c)
            by_topic[i, document] += moved
            by_topic[j, document] -= moved
