import json
import re

import numpy as np
import pytest

import topicbounds as tb
from tests.statistics.catalogue import EVERY_KIND, MAPPED, mixed, small_model, with_columns
from topicbounds.statistics.binding import bind
from topicbounds.statistics.measure import kinds
from topicbounds.statistics.storage import decode, encode, without_prose

MODEL = small_model()


def test_every_kind_comes_back_from_json_and_an_npz(tmp_path):
    measures = bind(EVERY_KIND.values(), MODEL)
    value, arrays = encode(measures)
    text = json.dumps(value, allow_nan=False)
    absent = {x for x, y in kinds().items() if y.__module__.startswith("topicbounds.stat")}
    absent -= set(re.findall(r'"kind": "(\w+)"', text))
    # Only an audit makes these, and verifying one reads them back.
    of_errors = {"adjusted_variance", "dependence", "two_way_or_jackknife"}
    assert absent <= {*of_errors, "coded", "combinations", "fixed_scale"}
    assert '"d17"' not in text
    np.savez(tmp_path / "arrays.npz", **arrays)
    with np.load(tmp_path / "arrays.npz", allow_pickle=False) as stored:
        decoded = decode(json.loads(text), stored)
    assert encode(decoded)[0] == value
    other = mixed(MODEL)
    for before, after in zip(measures, decoded, strict=True):
        assert (after.key, after.items, after.focus) == (before.key, before.items, before.focus)
        assert after.storable == (after.name not in ("cubes", "largest_share"))
        if after.storable:
            expected = before.values(other.shares, other.topics)
            np.testing.assert_array_equal(after.values(other.shares, other.topics), expected)
        else:
            with pytest.raises(tb.TopicBoundsError, match="holds no code"):
                after.values(other.shares, other.topics)


def test_the_json_alone_tells_requests_apart():
    def stored(statistic, model=MODEL):
        return json.dumps(encode(bind(statistic, model))[0])

    def power(exponent):
        return lambda model: (model.shares**exponent).sum()

    assert stored("herfindahl ~ x") == stored("herfindahl ~ x", small_model())
    assert stored("herfindahl ~ x") != stored("herfindahl ~ x", with_columns(MODEL, x=range(60)))
    assert stored(power(2)) == stored(power(2)) != stored(power(3))
    assert stored(lambda m: min(m.shares.max(), 2)) != stored(lambda m: min(m.shares.max(), 3))


def test_prose_is_no_part_of_the_identity_and_needs_no_array():
    value, arrays = encode(bind("herfindahl ~ C(date)", small_model(documents=40))[:1])
    assert value[0]["labels"]["terms"] == ["C(date)"] * 39
    text = json.dumps(without_prose(value))
    assert "herfindahl ~" not in text
    assert all(key in text for key in arrays)


def test_damage_is_refused():
    value, arrays = encode(bind("herfindahl ~ x", MODEL))
    key = value[0]["design"]["data"]["array"]
    for damaged in [
        (value, arrays | {key: 2 * arrays[key]}),
        (value, {}),
        ([value[0] | {"kind": "unheard_of"}], arrays),
        ([value[0] | {"extra": 1}], arrays),
        ([value[0]["design"]], arrays),
        (None, arrays),
    ]:
        with pytest.raises(tb.InputError, match="cannot be read"):
            decode(*damaged)


def test_a_run_of_the_kinds_that_formulas_add_verifies(tmp_path):
    statistics = [*MAPPED.values(), EVERY_KIND["each_topic"]]
    result = tb.bounds(MODEL, statistics, search=tb.Walk(sweeps=20), out=tmp_path, workers=1)
    assert tb.verify(tmp_path)
    assert set(result.tidy()["topic"].dropna()) == {0, 1, 2, 3}
