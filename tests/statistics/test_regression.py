"""Formulas and messy metadata: the right sample, or one clear error."""

import numpy as np
import pandas as pd
import pytest

import topicbounds as tb
from tests.statistics.catalogue import small_model, with_columns
from topicbounds.statistics.binding import bind

MODEL = small_model()
DATA = MODEL.metadata


def changed(name, value, document="d7", dtype=object):
    values = DATA[name].astype(dtype)
    values[document] = value
    return values


def values(regression, model):
    return [m.values(model.shares, model.topics) for m in regression.measures(model)[:4]]


def test_rows_are_slopes_as_written_then_documents():
    coefficient, index = tb.Regression("herfindahl ~ x:z + firm + x").measures(MODEL)
    assert coefficient.items == ("x:z", *(f"firm[T.f{each}]" for each in range(1, 6)), "x")
    assert (coefficient.name, coefficient.focus, coefficient.signed) == ("coefficient", (0,), True)
    assert coefficient.description == "herfindahl ~ x:z + firm + x (N = 60)"
    assert (index.name, index.items, index.focus) == ("herfindahl", MODEL.documents, ())


def test_errors_add_t_and_the_confidence_limits():
    regression = tb.Regression("entropy ~ x + firm", focus="firm", errors="cluster(year)")
    _, t, lower, upper, _ = regression.measures(MODEL)
    assert {(m.signed, m.focus) for m in (t, lower, upper)} == {(False, (1, 2, 3, 4, 5))}
    assert "Clustered errors by year" in t.description
    assert "G = 10; N = 60, k = 7. 95% intervals use the critical value 2.2622" in t.conventions[-1]


@pytest.mark.parametrize(
    ("name", "missing", "dtype"),
    [("x", np.nan, float), ("firm", " ", object), ("year", pd.NA, "Int64"), ("size", None, object)],
)
def test_a_missing_value_takes_the_document_out_of_the_regression_only(name, missing, dtype):
    regression = tb.Regression("herfindahl ~ x | firm", errors="cluster(year)", weights="size")
    model = with_columns(MODEL, **{name: changed(name, missing, dtype=dtype)})
    kept = DATA.index != "d7"
    deleted = tb.Factorization(MODEL.shares[kept], MODEL.topics, DATA.index[kept], metadata=DATA)
    np.testing.assert_allclose(values(regression, model), values(regression, deleted), rtol=1e-10)
    coefficient, *_, index = regression.measures(model)
    assert f"with {name!r} missing: 'd7'" in coefficient.notes[0]
    assert "d7" in index.items


def test_a_missing_value_does_not_pass_a_filter():
    model = with_columns(MODEL, treated=changed("treated", np.nan, dtype=float))
    coefficient, _ = tb.Regression("herfindahl ~ x", where="treated != 5").measures(model)
    assert "N = 59" in coefficient.description
    assert "'d7'" in coefficient.notes[0]


@pytest.mark.parametrize(
    ("where", "count"),
    [
        ("year > 1994 & firm == 'f1'", 5),
        ("firm in ['f1', 'f2'] or `odd name` < 1991", 24),
        ("date < '1990-06-01'", 7),
        ("code == '007'", 30),
        ("code == 7", 30),
        ("spelt < '1990-06-01'", 7),
        ("stamp != '1990-01-15' and stamp < '1991'", 17),
        ("stamp.dt.year == 1993", 5),
        ("flag", 30),
        ("firm == other", 10),
        ("firm.str.contains('1')", 10),
    ],
)
def test_filters(where, count):
    extra = {"odd name": DATA["year"], "flag": DATA["treated"] == 1, "other": "f3"}
    stamps = pd.to_datetime(DATA["date"])
    extra |= {"stamp": stamps, "spelt": stamps.dt.strftime("%d-%b-%y")}
    model = with_columns(MODEL, code=DATA["treated"].map({0: "007", 1: "008"}), **extra)
    assert len(tb.Regression("herfindahl ~ x", where=where).measures(model)[0].design.rows) == count


def test_awkward_and_textual_columns_give_the_same_slopes():
    awkward = {"x (50%)": DATA["x"].map(repr), "class": DATA["treated"] == 1, "entropy": DATA["z"]}
    model = with_columns(MODEL, **awkward)
    found = tb.Regression("entropy() ~ `x (50%)` + class + exp(`entropy`)")(model)
    np.testing.assert_allclose(found, tb.Regression("entropy ~ x + treated + exp(z)")(MODEL))
    assert list(found.index[:2]) == ["x (50%)", "class"]


@pytest.mark.parametrize("name", ["Intercept", "log", "C", "np", "i", "lag", "scale"])
def test_a_column_may_have_the_name_of_something_in_formulas(name):
    formula = "herfindahl ~ {0} + log({0}) + np.sqrt(`{0}`) + C(year) + scale(x)"
    found = tb.Regression(formula.format(name))(with_columns(MODEL, **{name: DATA["size"]}))
    np.testing.assert_array_equal(found, tb.Regression(formula.format("size"))(MODEL))
    assert found.index[0] == name


def test_dates_that_become_dummies_get_a_note():
    model = with_columns(MODEL, meeting=DATA["year"].astype(str) + "-06-30")
    assert "holds dates" in bind("herfindahl ~ meeting", model)[0].notes[0]
    assert not bind("herfindahl ~ C(meeting) + firm", model)[0].notes


def test_brackets_and_the_word_share_are_only_part_of_a_column_name():
    awkward = {"GDP [real]": DATA["y"], "market share(%)": DATA["size"], "a:b": DATA["x"]}
    model = with_columns(MODEL, **awkward)
    found = tb.Regression("`GDP [real]` ~ entropy + log(`market share(%)`) + `a:b`")(model)
    np.testing.assert_allclose(found, tb.Regression("y ~ entropy + log(size) + x")(MODEL))


def test_dates_in_a_formula_are_compared_as_dates():
    dates = pd.to_datetime(DATA["date"])
    model = with_columns(MODEL, spelt=dates.dt.strftime("%d-%b-%y"), after=dates.dt.year >= 1992)
    found = tb.Regression("herfindahl ~ I(spelt >= '1992')")(model)
    np.testing.assert_allclose(found, tb.Regression("herfindahl ~ after")(model))


def test_transforms_use_the_sample_and_find_their_missing_values():
    model = with_columns(MODEL, x=changed("x", np.nan, dtype=float))
    formula = "herfindahl ~ center(x) + np.sqrt(size) + C(treated, contr.treatment(1))"
    plain = tb.Regression("herfindahl ~ x + I(size**0.5) + I(1 - treated)")
    np.testing.assert_allclose(tb.Regression(formula)(model), plain(model))


def test_categories_come_from_the_sample_and_keep_whole_numbers():
    model = with_columns(
        MODEL, year=changed("year", np.nan, dtype=float), firm=DATA["firm"].astype("category")
    )
    found = tb.Regression("herfindahl ~ C(year) + firm", where="year > 1997 and firm != 'f0'")(
        model
    )
    assert list(found.index[:2]) == ["C(year)[T.1999]", "firm[T.f2]"]


def test_a_keyword_may_be_a_python_keyword_or_a_label():
    terms = ["yield", "import", *MODEL.terms[2:]]
    model = tb.Factorization(MODEL.shares, MODEL.topics, MODEL.documents, terms, DATA)
    found = tb.Regression("y ~ share(yield, import):x + share(work)", names={"work": ["job"]})(
        model
    )
    assert list(found.index) == ["share(yield, import):x", "share(work)"]
    np.testing.assert_allclose(found, tb.Regression("y ~ share(0):x + share(1)")(MODEL))


def test_only_regressors_from_the_shares_get_the_measurement_note():
    for formula, expected in [("y ~ share(0)", True), ("y ~ x + shares", True), ("entropy ~ x", 0)]:
        measure = tb.Regression(formula).measures(MODEL)[0]
        assert measure.shares_as_regressors == expected
        assert any("short documents" in note for note in measure.notes) == expected


def test_one_topic_gives_a_slope_of_exactly_zero():
    found = tb.Regression("herfindahl ~ x", weights="size")(small_model(topics=1))
    assert found["x"] == 0


def test_collinearity_in_another_factorization_gives_nan():
    shares = MODEL.shares.copy()
    shares[:, 1] = shares[:, 0]
    for measure in tb.Regression("y ~ share(0) + share(1)", errors="hc1").measures(MODEL)[:4]:
        assert np.isnan(measure.values(shares, MODEL.topics)).all()


MESSY = with_columns(
    MODEL,
    typo=changed("x", "n/a"),
    sparse=DATA["treated"].map({0: "NA", 1: "1"}).where(DATA["x"] > 0, "NA"),
    dotted=changed("treated", "."),
    commas=DATA["size"].map(lambda size: f"{size:.2f}".replace(".", ",")),
    total=DATA["x"] + 2e6 * DATA["z"] + 3,
    founded=DATA["firm"].str[1].astype(int) ** 2,
    constant=0.1,
    empty=np.nan,
    infinite=changed("x", np.inf, dtype=float),
    american=[f"{1 + each % 12}/{1 + each // 12}/1990" for each in range(60)],
    stamp=pd.to_datetime(DATA["date"]),
    entropy=DATA["z"],
)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("herfindahl ~ treatd", {}, "no column 'treatd'. Did you mean 'treated'"),
        ("herfindal ~ x", {}, "Did you mean 'herfindahl'"),
        ("herfindahl ~ typo", {}, "'typo' holds 'n/a' for document 'd7'"),
        ("herfindahl ~ log(typo)", {}, "'typo' holds 'n/a' for document 'd7'"),
        ("herfindahl ~ dotted", {}, "'dotted' holds '.' for document 'd7'"),
        ("herfindahl ~ sparse", {}, "'sparse' holds 'NA'"),
        ("herfindahl ~ commas", {}, "'commas' holds '.,..' for document 'd0'"),
        ("herfindahl ~ x + size + z + total", {}, "'total' is collinear with .*'z', given the int"),
        ("herfindahl ~ x + founded | firm + year", {}, "'founded' is collinear with the fixed eff"),
        ("herfindahl ~ constant", {}, "'constant' is collinear with the intercept"),
        ("herfindahl ~ firm", {"where": "firm == 'f1'"}, "'firm' has one value in the sample"),
        ("y ~ share(0) + share(1) + share(2) + share(3)", {}, r"'share\(3\)' is collinear with"),
        ("y ~ share(0) + shares", {}, "'shares' is collinear with"),
        ("y ~ share(inflation) + share(price)", {}, "both belong to topic 0"),
        ("y ~ x:shares", {}, "can only be the outcome or stand alone"),
        ("herfindahl ~ x + id", {}, "60 documents for 60 regressors"),
        ("herfindahl ~ x | id", {}, "alone in a level"),
        ("herfindahl ~ x | log(size)", {}, "A fixed effect is a metadata column"),
        ("herfindahl ~ empty", {}, "No document is left"),
        ("herfindahl ~ infinite", {}, "infinite is inf for document 'd7'"),
        ("herfindahl ~ log(treated)", {}, "is -inf for document"),
        ("herfindahl ~ nothing(x)", {}, "nothing"),
        ("herfindahl ~ C(year, levels=[1990, 1991])", {}, "outside of the nominated levels"),
        ("herfindahl ~ scale(typo)", {}, "'typo' holds 'n/a'"),
        ("herfindahl ~ stamp", {}, "holds dates"),
        ("herfindahl ~ x + x^2", {}, r"Write I\(x\*\*2\)"),
        ("herfindahl ~ x +", {}, "Cannot read the formula"),
        ("herfindahl ~ log(x", {}, "Cannot read the formula"),
        ("herfindahl ~ .", {}, "Cannot read the formula"),
        ("herfindahl", {}, "needs one outcome"),
        ("", {}, "needs one outcome"),
        ("share(0) + share(1) ~ x", {}, r"I\(share\(0\) \+ share\(1\)\)"),
        ("herfindahl ~ 1", {}, "no regressor to report"),
        ("y ~ x", {}, "Nothing in 'y ~ x' comes from the topic model"),
        ("y ~ I(herfindahl**2)", {}, "Cannot read"),
        ("firm ~ herfindahl", {}, "must be one column of numbers"),
        ("entropy ~ x", {}, "both a statistic and a metadata column"),
        ("herfindahl ~ factor(year)", {}, r"Write C\(year\)"),
        ("herfindahl ~ as.factor(year)", {}, r"Write C\(year\)"),
        ("herfindahl ~ i.year", {}, r"Write C\(year\)"),
        ("herfindahl ~ L.x", {}, r"Write lag\(x\)"),
        ("herfindahl ~ i.year#c.x", {}, r"Write C\(year\):x"),
        ("herfindahl ~ ln(size)", {}, r"Write log\(size\)"),
        ("ln(herfindahl) ~ x", {}, r"Write log\(herfindahl\)"),
        ("herfindahl ~ cr(x, df=4)", {}, "constraints='center'"),
        ("herfindahl ~ s(x)", {}, r"Write bs\(x, df=10\)"),
        ("herfindahl ~ I(x^2)", {}, r"Write I\(x \*\* 2\)"),
        ("herfindahl ~ i(year, x, ref=1980)", {}, "no base level '1980'"),
        ("herfindahl ~ i(year, firm)", {}, "must be numbers"),
        ("herfindahl ~ x + i(year, x)", {}, "more base levels"),
        ("herfindahl ~ bs(x, df=1000000000)", {}, "over 500 columns"),
        ("herfindahl ~ " + "*".join(f"v{n}" for n in range(20)), {}, "too many terms"),
        ("herfindahl ~ (" + "+".join(f"v{n}" for n in range(10)) + ")**9", {}, "too many terms"),
        ("herfindahl ~ (x)**1000000000", {}, "too many terms"),
        ("herfindahl ~ lag(x)", {}, "with a time column"),
        ("herfindahl ~ I(lag(x) > 0)", {}, "with a time column"),
        ("herfindahl ~ diff(x)", {}, "with a time column"),
        ("y ~ lag(herfindahl)", {}, "with a time column"),
        ("y ~ lag(herfindahl)", {"time": "year"}, "a lag is ambiguous"),
        ("y ~ lag(herfindahl, 0.5)", {"time": "date"}, "whole number of periods"),
        ("herfindahl ~ lag(x, z)", {"time": "date"}, "whole number of periods"),
        ("herfindahl ~ lag(C(firm))", {"time": "date"}, "must be of one column"),
        ("herfindahl ~ diff(firm)", {"time": "date"}, "not a number"),
        ("log(diff(herfindahl)) ~ x", {"time": "date"}, "can be negative"),
        ("herfindahl ~ x + firm", {"aggregate": "year"}, "no one value"),
        ("herfindahl ~ x", {"aggregate": "decade(date)"}, "The periods are year"),
        ("herfindahl ~ x", {"aggregate": "year(date, x)"}, "too many positional"),
        ("herfindahl ~ x", {"aggregate": "month(firm)"}, "not a date throughout"),
        ("y ~ x + shares", {"aggregate": "year"}, "cannot be aggregated"),
        ("herfindahl ~ treated", {"focus": "treat"}, "Did you mean 'treated'"),
        ("herfindahl ~ x", {"focus": "z"}, "nothing called 'z' to focus on in 'herfindahl ~ x'"),
        ("herfindahl ~ x", {"errors": "robust"}, "Write the errors as one of classical, hc1"),
        ("herfindahl ~ x", {"errors": "newey_west"}, "missing a required argument: 'lags'"),
        ("herfindahl ~ x", {"errors": "newey_west(-1)"}, "number of lags"),
        ("herfindahl ~ x", {"errors": "newey_west(60)"}, "at least 61"),
        ("herfindahl ~ x", {"errors": "cluster(constant)"}, "at least 2"),
        ("herfindahl ~ x", {"errors": "driscoll_kraay(2)"}, "each document's period"),
        ("herfindahl ~ x", {"errors": "newey_west(2)", "time": "year"}, "one document a period"),
        ("herfindahl ~ x", {"errors": "newey_west(2)", "time": "american"}, "put in order"),
        ("herfindahl ~ x", {"level": 95}, "between 0 and 1"),
        ("herfindahl ~ x", {"weights": "z"}, "not negative"),
        ("herfindahl ~ x", {"weights": "firm"}, "not a number"),
        ("herfindahl ~ x", {"weights": DATA["size"]}, "name of a metadata column"),
        ("herfindahl ~ x", {"where": "year = 1990"}, "cannot be used"),
        ("herfindahl ~ x", {"where": "year"}, "not true or false"),
        ("herfindahl ~ x", {"where": "year > 2020"}, "No document meets"),
        ("herfindahl ~ x", {"where": "year != '1990'"}, "leave the quotes out"),
        ("herfindahl ~ x", {"where": "firm != 'F1'"}, "Did you mean 'f1'"),
        ("herfindahl ~ x", {"where": "date > '06/01/1991'"}, "year first"),
        ("herfindahl ~ x", {"where": "date > '1991-6'"}, "laid out like '1990-01-15'"),
        ("herfindahl ~ x", {"where": "firm != 1"}, "not a number"),
        ("herfindahl ~ x", {"where": "american > '06/01/1991'"}, "put in order"),
    ],
)
def test_bad_input_gets_one_clear_error(formula, options, message):
    with pytest.raises(tb.InputError, match=message):
        bind(tb.Regression(formula, **options), MESSY)


def test_a_column_of_ids_is_not_turned_into_dummies():
    with pytest.raises(tb.InputError, match="600 columns of dummies"):
        tb.Regression("herfindahl ~ id")(small_model(documents=600))


def test_a_formula_without_metadata_asks_for_it():
    with pytest.raises(tb.InputError, match="there is no metadata"):
        tb.Regression("herfindahl ~ x")(tb.Factorization(MODEL.shares, MODEL.topics))
