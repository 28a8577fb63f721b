"""A statistic in one file: this one."""

from dataclasses import dataclass

import numpy as np
import pytest

import topicbounds as tb
from tests.statistics.catalogue import small_model
from topicbounds.statistics.binding import bind
from topicbounds.statistics.measure import spelled, stored
from topicbounds.statistics.per_document import DocumentStatistic, RowMeasure
from topicbounds.statistics.storage import decode, encode

MODEL = small_model()


@stored("power_sum")
class PowerSumMeasure(RowMeasure):
    power: int = 3

    def values(self, shares, topics):
        return (shares**self.power).sum(axis=1)

    def pullback(self, shares, topics, weights):
        return self.power * shares ** (self.power - 1) * weights[:, None]


@spelled("power_sum", bare=True)
@dataclass(frozen=True)
class PowerSum(DocumentStatistic):
    power: int = 3

    def measure(self, model):
        return PowerSumMeasure(name="power_sum", items=model.documents, power=self.power)


def test_it_is_spelt_in_formulas_and_comes_back_from_storage():
    ours = decode(*encode(bind("log(power_sum(2)) ~ x", MODEL)))[0]
    expected = tb.Regression("log(herfindahl) ~ x")(MODEL)
    np.testing.assert_allclose(ours.values(MODEL.shares, MODEL.topics), expected)
    assert bind("y ~ power_sum", MODEL)[0].items == ("power_sum",)


def test_an_added_field_has_its_default_in_a_folder_that_lacks_it():
    value, arrays = encode(bind("power_sum", MODEL))
    assert value[0].pop("power") == decode(value, arrays)[0].power == 3


def test_a_name_in_use_is_refused():
    with pytest.raises(tb.TopicBoundsError, match="belongs to Herfindahl"):
        spelled("herfindahl")(PowerSum)
    with pytest.raises(tb.TopicBoundsError, match="belongs to Design"):
        stored("design")(PowerSumMeasure)
