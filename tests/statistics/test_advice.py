"""Codes, dates and formulas from other programs: each is read rightly, or its advice works."""

import re

import numpy as np
import pandas as pd
import pytest

import topicbounds as tb
from topicbounds.core.metadata.expressions import selection

_rng = np.random.default_rng(0)
Y = _rng.uniform(0.1, 0.9, 36)
DAYS = pd.date_range("2021-01-20 14:30", periods=36, freq="9D")
FRAME = pd.DataFrame(
    {
        "x": _rng.uniform(1, 2, 36),
        "my x": _rng.uniform(1, 2, 36),
        "g": np.arange(36) % 3,
        "h": np.arange(36) // 18,
        "t": np.arange(36),
    }
)


@pytest.fixture
def regress(tmp_path):
    tb.Factorization(np.column_stack([Y, 1 - Y]), np.eye(2)).save(tmp_path / "model.npz")

    def run(formula, columns=None, sep=",", **options):
        frame = FRAME if columns is None else pd.DataFrame(columns)
        frame.to_csv(tmp_path / "meta.csv", index=False, sep=sep)
        model = tb.read_model(tmp_path / "model.npz", metadata=tmp_path / "meta.csv")
        return tb.Regression(formula, **options)(model).to_numpy()

    return run


def slopes(*columns, rows=slice(None)):
    design = np.column_stack([np.ones(36), *columns])[rows]
    return np.linalg.lstsq(design, Y[rows])[0][1:]


def advice(call, *arguments, **options):
    with pytest.raises(tb.InputError) as refusal:
        call(*arguments, **options)
    return str(refusal.value)


def followed(text, message):
    new, old = re.search(r"[Ww]rite (.*) for (.*)\.$", message).groups()
    assert old in text
    return text.replace(old, new)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("poly(x, 2, raw = TRUE)", "x + I(x**2)"),
        ("x + I((g > 0) == TRUE)", "x + I(g > 0)"),
        ("x | g^h", "x | g:h"),
        ("x + `my x`^3", "x + I(`my x` * `my x` * `my x`)"),
        ("as.factor(g) + as.numeric(x)", "C(g) + x"),
        ("ln(`my x` + 1)", "log(1 + `my x`)"),
        ("sqrt(x) + log1p(t)", "I(x**0.5) + log(t + 1)"),
        ("relevel(factor(g), ref = 2)", "I(g == 0) + I(g == 1)"),
        ("ib2.g", "I(g == 0) + I(g == 1)"),
        ("ifelse(x > 1.5, 3, 0)", "I(3 * (x > 1.5))"),
        ("I(g %in% c(1, 2))", "I(g > 0)"),
        ("s(x, df = 5)", "bs(x, df=5)"),
        ("ns(x, 3)", "cr(x, df=3, constraints='center')"),
        ("l(x, 2) + f(x)", "lag(x, 2) + lag(x, -1)"),
        ("L2.x + F3.x", "lag(x, 2) + lag(x, -3)"),
        ("D2.x", "I(x - 2 * lag(x) + lag(x, 2))"),
        ("c.x##c.x", "x + I(x**2)"),
        ("g##c.x", "C(g) + x + C(g):x"),
        ("i.g#c.x", "C(g):x"),
    ],
)
def test_a_formula_runs_once_its_advice_is_followed(regress, theirs, ours):
    def run(formula):
        return regress(formula, time="t" if re.search("lag|diff", formula) else None)

    formula = f"share(0) ~ {theirs}"
    for _ in range(1 + theirs.count(" + ")):
        try:
            run(formula)
        except tb.InputError as error:
            formula = followed(formula, str(error))
    assert theirs not in formula
    np.testing.assert_allclose(run(formula), run(f"share(0) ~ {ours}"))


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("1:2 ~ x", "shares ~ x"),
        ("c(1, 2) ~ x + h", "shares ~ x + h"),
        ("~ x", "shares ~ x"),
        ("share(0) ~ x + (1 | g)", "share(0) ~ x | g"),
        ("share(0) ~ (1 + x | g) + x", "share(0) ~ x | g"),
        ("reg share(0) x h if t > 1, robust", "share(0) ~ x + h"),
    ],
)
def test_a_whole_formula_is_respelled(regress, theirs, ours):
    assert re.search(f"Write {re.escape(ours)}(,| to)", advice(regress, theirs))
    assert regress(ours).size


def test_advice_keeps_a_name_s_backticks(regress):
    columns = {"how long": ["unknown", "7", "9"] * 12}
    spelling = re.search(r"write (C.*) for", advice(regress, "share(0) ~ `how long`", columns))[1]
    expected = slopes(FRAME["g"] == 2, FRAME["g"] == 0)
    np.testing.assert_allclose(regress(f"share(0) ~ {spelling}", columns), expected)


def test_ticked_boxes_are_categories_where_the_file_shows_it(regress):
    dummies, boxes = slopes(FRAME["g"] == 1, FRAME["g"] == 2), ["1", "1,3", "2"] * 12
    for columns in ({"m": boxes, "w": FRAME["x"]}, {"m": ["1", "1,2,3", "2,3"] * 12, "h": 1}):
        np.testing.assert_allclose(regress("share(0) ~ m", columns), dummies)
    found = regress("share(0) ~ w", {"m": boxes, "w": FRAME["x"]}, where="m == '1,3'")
    np.testing.assert_allclose(found, slopes(FRAME["x"], rows=FRAME["g"] == 1))


def test_boxes_or_decimal_commas(regress):
    columns, decimals = {"m": ["1", "1,3", "2"] * 12, "t": FRAME["t"]}, slopes([1, 1.3, 2] * 12)
    assert re.search(
        r"ticked boxes.*decimal comma.*C\(m\)", advice(regress, "share(0) ~ m", columns)
    )
    assert len(regress("share(0) ~ C(m)", columns)) == 2
    np.testing.assert_allclose(regress("share(0) ~ t", columns), slopes(FRAME["t"]))
    np.testing.assert_allclose(regress("share(0) ~ m", columns | {"m": [1, 1.3, 2] * 12}), decimals)
    np.testing.assert_allclose(regress("share(0) ~ m", columns | {"w": "0,5"}, ";"), decimals)
    found = regress("share(0) ~ m", columns | {"m": ["1", "3,1", "2"] * 12}, ";")
    np.testing.assert_allclose(found, slopes([1, 3.1, 2] * 12))


@pytest.mark.parametrize("code", [-99, -9, 99, 9999, 88])
def test_a_code_for_no_answer(regress, code):
    values = np.where(FRAME["t"] % 10 == 3, code, FRAME["t"] % 7)
    columns, answered = {"my q": values, "t": FRAME["t"]}, values != code
    message = advice(regress, "share(0) ~ `my q`", columns)
    assert f"'my q' holds '{code}'" in message
    found = regress("share(0) ~ `my q`", columns, where=re.search('"(.*)"', message)[1])
    np.testing.assert_allclose(found, slopes(values, rows=answered))
    found = regress(followed("share(0) ~ `my q`", message), columns)
    np.testing.assert_allclose(found, slopes(values))
    np.testing.assert_allclose(regress("share(0) ~ t", columns), slopes(FRAME["t"]))
    lagged = advice(regress, "share(0) ~ lag(`my q`)", columns, time="t", where=f"`my q` != {code}")
    assert "empty those cells." in lagged
    assert "no answer" in advice(regress, "share(0) ~ `my q`", columns, aggregate="t")


def test_a_code_is_found_where_the_filter_cuts_through_an_aggregated_period(regress):
    dates = pd.date_range("2000-01-01", periods=36, freq="MS")
    columns = {"q": np.where(FRAME["t"] == 8, -99, FRAME["t"] % 7), "date": dates}
    options = {"aggregate": "year(date)", "where": "date >= '2000-06-01'"}
    assert "no answer" in advice(regress, "share(0) ~ q", columns, **options)


def test_a_code_in_a_filter_and_values_that_are_none(regress):
    frame = pd.DataFrame({"q": [1, -99, 5, 2]})
    leave, keep = re.findall('"(.*?)"', advice(selection, frame, "q < 3"))
    assert selection(frame, f"q < 3 {leave}")[0].tolist() == [True, False, False, True]
    assert selection(frame, f"q < 3 {keep}")[0].tolist() == [True, True, False, True]
    assert selection(frame, "q > 3")[0].sum() == 1
    for values in (np.linspace(29, 99, 36), np.linspace(-99, 76, 36)):
        np.testing.assert_allclose(regress("share(0) ~ v", {"v": values}), slopes(values))


SPELLINGS = {
    "Twitter": DAYS.strftime("%a %b %d %H:%M:%S +0000 %Y"),
    "Twitter's API": DAYS.strftime("%Y-%m-%dT%H:%M:%S.120Z"),
    "Twitter's page": DAYS.strftime("%I:%M\u202f%p · %b %d, %Y"),
    "a zone": DAYS.strftime("%Y-%m-%d %H:%M:%S-05:00"),
    "a feed": DAYS.strftime("%a, %d %b %Y %H:%M:%S GMT"),
    "Nexis": DAYS.strftime("%B %d, %Y %A %I:%M %p EST"),
    "a comma": DAYS.strftime("%m/%d/%Y, %H:%M:%S"),
    "PubMed": DAYS.strftime("%Y %b %d"),
    "a month": DAYS.strftime("%B %Y"),
    "digits": DAYS.strftime("%Y%m%d"),
    "seconds": DAYS.as_unit("s").astype(int).astype(float),
    "milliseconds": DAYS.as_unit("ms").astype(int),
}


@pytest.mark.parametrize("days", SPELLINGS.values(), ids=SPELLINGS)
def test_dates_filter_and_aggregate(regress, days):
    columns = {"x": FRAME["x"], "day": days}
    where = followed(
        "day >= 2021-6-1", advice(regress, "share(0) ~ x", columns, where="day >= 2021-6-1")
    )
    found = regress("share(0) ~ x", columns, where=where)
    np.testing.assert_allclose(found, slopes(FRAME["x"], rows=DAYS.month >= 6))
    means = FRAME.assign(y=Y).groupby(DAYS.month).mean()
    found = regress("share(0) ~ x", columns, aggregate="month(day)")
    np.testing.assert_allclose(found, np.polyfit(means["x"], means["y"], 1)[:1])


def test_a_lag_by_epoch_seconds_steps_by_months(regress):
    months = pd.date_range("2015-01-01", periods=36, freq="MS").as_unit("s").astype(int)
    found = regress("share(0) ~ lag(x)", {"x": FRAME["x"], "day": months}, time="day")
    np.testing.assert_allclose(found, slopes(np.roll(FRAME["x"], 1), rows=slice(1, None)))


def test_months_and_dates_without_quotes(regress):
    for months in (["2020-10", "2020-11"], ["October 2020", "Nov 2020"]):
        frame = pd.DataFrame({"m": months})
        assert selection(frame, "m >= '2020-11-01'")[0].tolist() == [False, True]
        assert selection(frame, "m <= '2020-10'")[0].tolist() == [True, False]
    for text in ("m > 2020-10", "m > 11/15/2020", "m > 2020/11/15", "2020-08-03 < m"):
        assert "A date needs quotes" in advice(selection, frame, text)
    assert "A date needs quotes" in advice(regress, "share(0) ~ I(t > 2020-11-15)")
    assert "Compare it with one" in advice(selection, FRAME, "t > '2020-11-15'")
