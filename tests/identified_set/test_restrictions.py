import numpy as np
import pytest

import topicbounds as tb
from tests.statistics.catalogue import small_model
from topicbounds.core.model import DirichletFit
from topicbounds.identified_set.restrictions import bind_restrictions

SLOPE = "herfindahl ~ treated + x"


def ends(result):
    return [result.witness("coefficient", "treated", end) for end in ("lower", "upper")]


def concentration(model, word):
    column = model.topics[:, model.terms.index(word)]
    return column / column.sum()


def test_a_dominant_word_is_reached_from_outside_and_narrows_the_range():
    model = small_model()
    level = concentration(model, "inflation").max() + 0.02
    result = tb.bounds(model, SLOPE, restrictions=[tb.DominantWords("inflation", level=level)])
    assert all(
        concentration(witness, "inflation").max() >= level - 1e-9 for witness in ends(result)
    )
    free, restricted = result.narrowing().itertuples()
    assert (free.restriction, free.narrowed, restricted.holds) == ("none", 0, 1)
    assert 0 < restricted.narrowed < 1
    assert restricted.narrowed == pytest.approx(
        1 - (restricted.upper - restricted.lower) / (free.upper - free.lower)
    )


def test_a_share_bound_is_the_end_of_that_share():
    model = small_model()
    options = {"focus": "share(inflation):d3"}
    free = tb.bounds(model, "share(inflation)", **options).tidy().iloc[3]
    lower, upper = free["lower"] + np.array([0.6, 0.8]) * (free["upper"] - free["lower"])
    bound = tb.ShareBound("d3", "inflation", lower=lower, upper=upper)
    row = tb.bounds(model, "share(inflation)", restrictions=[bound], **options).tidy().iloc[3]
    assert (
        lower - 1e-9 <= row["lower"] < lower + 1e-3 and upper - 1e-3 < row["upper"] <= upper + 1e-9
    )


def test_each_restriction_is_reported_alone_and_together(tmp_path):
    model = small_model()
    restrictions = [
        tb.Keywords(["job", "wage"]),
        tb.DominantWords(["inflation", "bank"], level=0.7),
    ]
    result = tb.bounds(model, SLOPE, restrictions=restrictions, out=tmp_path)
    assert list(result.narrowing()["restriction"].str[:8]) == [
        "none",
        "keywords",
        "dominant",
        "all toge",
    ]
    for witness in ends(result):
        homes = [
            concentration(witness, word).argmax() for word in ("job", "wage", "inflation", "bank")
        ]
        assert homes[0] == homes[1] and homes[2] != homes[3]
    assert tb.verify(tmp_path)
    assert (tmp_path / "restrictions.csv").exists() and "narrower" in str(result)


def test_draws_where_a_restriction_cannot_hold_are_counted_and_left_out():
    model = small_model()
    flat = np.ones_like(model.topics)
    edge = np.vstack([np.eye(4) + 1e-4, model.shares[4:]])  # no topic can move inwards
    bound = tb.ShareBound("d0", "inflation", lower=0.9)
    swapped = edge[[1, 0, *range(2, 60)]]
    fits = tuple(
        DirichletFit(1e7 * shares, 1e7 * model.topics + flat, n)
        for n, shares in enumerate([edge, swapped])
    )
    result = tb.bounds(tb.Posterior(fits, model.labels, draws=4), SLOPE, restrictions=[bound])
    assert list(result.narrowing()["holds"]) == [1, 0.5]
    assert result.tidy()["draws"][0] == 2
    assert result.by_draw("coefficient", "treated")["lower"].isna().tolist() == [False, True] * 2
    with pytest.raises(tb.InputError, match="no range at draw 1"):
        result.witness("coefficient", "treated", "lower", draw=1)


@pytest.mark.parametrize(
    ("restrictions", "message"),
    [
        ([tb.Keywords(["job", "wage"]), tb.DominantWords(["job", "wage"])], "contradict"),
        (
            [tb.ShareBound("d1", "job", upper=0.2), tb.ShareBound("d1", "job", lower=0.3)],
            "contradict",
        ),
        (
            [tb.ShareBound("d1", "job", lower=0.6), tb.ShareBound("d1", "bank", lower=0.6)],
            "sum to one",
        ),
        ([tb.DominantWords(["w1", "w2", "w3", "w4"], level=0.99)], "No factorization was found"),
        ([tb.DominantWords(["w1", "w2", "w3", "w4", "w5"])], "only 4 topics"),
        ([tb.Keywords(["job"])], "restricts nothing"),
        ([tb.ShareBound("d1x", "job", upper=0.2)], "Did you mean 'd1'"),
        ([tb.ShareBound("d1", "job", lower=0.5, upper=0.4)], "lower < upper"),
    ],
)
def test_impossible_restrictions_are_refused(restrictions, message):
    with pytest.raises(tb.InputError, match=message):
        tb.bounds(small_model(), SLOPE, restrictions=restrictions)


def test_only_the_direct_search_takes_restrictions():
    with pytest.raises(tb.InputError, match="Only the direct search"):
        tb.bounds(small_model(), SLOPE, search=tb.Walk(), restrictions=[tb.DominantWords("job")])


def test_one_restriction_needs_no_list_and_anything_else_is_refused():
    model, together = small_model(), tb.Keywords(["inflation", "price"])
    assert bind_restrictions(together, model) == bind_restrictions([together], model)
    for wrong in ("inflation", [tb.Keywords], 3):
        with pytest.raises(tb.InputError, match="is not a restriction"):
            bind_restrictions(wrong, model)
