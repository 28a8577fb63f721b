"""The weights of contrasts and predictions."""

import numpy as np
import pytest

import topicbounds as tb
from tests.statistics.catalogue import small_model
from topicbounds.statistics.regression.combinations import contrast_weights, predictions

MODEL = small_model()


def predicted(formula, column):
    regression = tb.Regression(formula)
    slopes = regression.measures(MODEL)[0]
    values = slopes.values(MODEL.shares, MODEL.topics)
    points = predictions(regression, slopes, MODEL, [column])
    return [tb.Entropy()(MODEL).mean() + values @ [x for _, x in moves] for _, moves in points]


@pytest.mark.parametrize("term", ["firm", "C(firm)", "i(firm)", "i(firm, ref='f2')"])
def test_the_predictions_of_dummies_are_the_groups_means(term):
    means = tb.Entropy()(MODEL).groupby(MODEL.metadata["firm"].to_numpy()).mean()
    np.testing.assert_allclose(predicted(f"entropy ~ {term}", "firm"), means)


def test_a_centred_column_gives_the_same_predictions():
    np.testing.assert_allclose(predicted("entropy ~ center(x)", "x"), predicted("entropy ~ x", "x"))


@pytest.mark.parametrize("term", ["I(x - x.mean())", "I(x > np.median(x))"])
def test_a_term_that_moves_with_the_other_documents_is_refused(term):
    with pytest.raises(tb.InputError, match="other documents"):
        predicted(f"entropy ~ {term}", "x")


def test_a_long_interaction_does_not_take_the_name_of_its_start():
    slopes = tb.Regression("entropy ~ x:z:size:y + x:z:size:y:treated").measures(MODEL)[0]
    for item in slopes.items:
        assert contrast_weights(item, slopes) == {item: 1}
