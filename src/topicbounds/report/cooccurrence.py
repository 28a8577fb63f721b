"""The plot of R: which topics occur in the same documents."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import leaves_list, linkage

from topicbounds.core.arrays import Array
from topicbounds.report.figures import Plot, short

MOST_NAMED = 150
DOUBLINGS = 3  # the colours run from an eighth of chance to eight times it


def plot_cooccurrence(cooccurrence: Array, names: Sequence[str]) -> Figure:
    """R over what independent topics would give, with similar topics side by side.

    R itself would show little but its diagonal and the topics' sizes.
    """
    size, prevalence = len(names), cooccurrence.sum(axis=1)
    ratios = cooccurrence / np.maximum(np.outer(prevalence, prevalence), np.finfo(float).tiny)
    logs = np.log2(np.clip(ratios, 2.0**-DOUBLINGS, 2.0**DOUBLINGS))
    order = leaves_list(linkage(logs, "average")).tolist() if size > 2 else list(range(size))
    side = 4 + 0.11 * min(size, MOST_NAMED)
    figure = Plot(side)
    figure.set_figwidth(side + 1.2)
    (axes,) = figure.panels
    image = axes.imshow(logs[np.ix_(order, order)], "RdBu_r", vmin=-DOUBLINGS, vmax=DOUBLINGS)
    labels = [f"{short(names[topic], 24)} ({topic})" for topic in order if size <= MOST_NAMED]
    axes.set_xticks(range(len(labels)), labels, rotation=90, fontsize=7)
    axes.set_yticks(range(len(labels)), labels, fontsize=7)
    axes.set_title("How often two words of a document\ncome from each pair of topics")
    bar = figure.colorbar(image, shrink=0.6, extend="both", label="times as often as by chance")
    ticks = range(-DOUBLINGS, DOUBLINGS + 1)
    bar.set_ticks(ticks, labels=[f"{2**tick}" if tick >= 0 else f"1/{2**-tick}" for tick in ticks])
    return figure.finished()
