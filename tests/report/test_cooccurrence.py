import io

import numpy as np

from topicbounds.report.cooccurrence import plot_cooccurrence


def test_topics_that_go_together_are_neighbours_and_names_stay_text():
    r = np.array([[4, 1, 2, 1], [1, 4, 1, 2], [2, 1, 4, 1], [1, 2, 1, 4]]) / 32
    figure = plot_cooccurrence(r, [r"$\bad{$", "b", "c", "d" * 500])
    figure.savefig(io.BytesIO())
    axes = figure.axes[0]
    order = [int(label.get_text()[-2]) for label in axes.get_yticklabels()]
    assert abs(order.index(0) - order.index(2)) == 1
    assert np.allclose(axes.images[0].get_array(), np.log2(16 * r)[np.ix_(order, order)])
