"""The methods paragraph and the topics at both ends claim only what the run showed."""

import numpy as np
import pytest

import topicbounds as tb
from tests.report.test_regressions import QUICK, panel
from topicbounds.report.methods import methods_paragraph
from topicbounds.report.writing import comparisons


def test_only_exact_witnesses_of_both_signs_are_called_unidentified(run_of, kind):
    table = run_of(kind).tidy()
    proved = table.eval("lower < 0 < upper and search in ('direct', 'exact')").any()
    assert ("sign is not identified" in methods_paragraph(run_of(kind))) == proved


@pytest.mark.parametrize(
    ("which", "phrase"),
    [
        ("fit", "took as given"),
        ("posterior", "4 posterior draws"),
        ("posterior", "union of the 95% confidence intervals"),
        ("walk", "does not prove that there is none"),
        ("sample", "Algorithm 2"),
        ("profile", "not a confidence interval"),
        ("restricted", "keywords '=1+1', '<b>'"),
        ("periods", "pointwise"),
        ("undefined", "undefined at 4 of 4 draws"),
        ("markup", "of the 10 estimates"),
    ],
)
def test_the_paragraph_describes_the_run(run_of, which, phrase):
    assert phrase in methods_paragraph(run_of(which))


def test_topics_are_shown_at_the_draw_nearest_the_mean_ends(run_of):
    result = run_of("posterior")
    ends = result.by_draw("coefficient", "treated")[["lower", "upper"]]
    (shown,) = comparisons(result)
    assert shown["draw"] == (ends - ends.mean()).abs().sum(axis=1).idxmin()
    assert np.array(shown["ends"], float) == pytest.approx(
        ends.loc[shown["draw"]].to_numpy(), rel=1e-3
    )
    for side, end in enumerate(("lower", "upper"), start=1):
        expected = result.witness("coefficient", "treated", end, shown["draw"]).top_words(8)
        assert sorted(row[side].split(", ") for row in shown["rows"]) == sorted(expected)


def test_topics_without_names_stand_beside_their_like():
    result = tb.bounds(panel(), "herfindahl ~ x", **QUICK)
    words = result.top_words("coefficient", "x", 1)
    assert words["lower"].tolist() == words["upper"].tolist()
    assert set(words["lower"]) == {"oil", "bank", "w0"}


@pytest.mark.parametrize(
    ("which", "phrase"),
    [
        ("walk", "† This range was not optimised"),
        ("restarts", "nearly the same word probabilities"),
        ("sample", "local maxima"),
        ("restricted", "restrictions: "),
    ],
)
def test_the_tables_notes_say_what_its_ranges_are(run_of, which, phrase):
    table = tb.regression_table(run_of(which))
    assert phrase in table.notes
    assert (table.columns[0].cells[table.places[0]].mark == "†") == (which in ("walk", "restarts"))


def test_supplied_fits_are_not_called_draws_and_the_table_has_their_warnings():
    result = tb.bounds([panel(), panel()], "share(oil) ~ x", **QUICK)
    notes = tb.regression_table(result).notes
    assert "posterior draw" not in methods_paragraph(result) and "over 2 fits" in notes
    assert result.cautions and all(each.fact in notes for each in result.cautions)
