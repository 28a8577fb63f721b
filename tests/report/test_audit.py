"""An audit's table, plots, paragraph and page."""

import re
import shutil
from dataclasses import replace

import bibtexparser
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import topicbounds as tb
from tests.report.test_latex import compiled, latex_files
from topicbounds.cli.main import main
from topicbounds.corrections.findings import Conclusion, Span
from topicbounds.report.methods import methods_paragraph

QUICK = {"topics": 3, "refits": 3, "nearby": [], "exact": False, "workers": 1}
FORMULAS = ["share(oil0) ~ x * z | year", "herfindahl ~ x + z", "y ~ share(oil0) + x"]
MARKUP = r"=1+1 <b>$a_%#&\input{x}"
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex on PATH")


@pytest.fixture(scope="module")
def several(simulate):
    """The first 40 documents have one word, which gives no Herfindahl index."""
    corpus, _ = simulate(400, 0)
    counts = corpus.counts.toarray()
    counts[:40] = np.eye(30, dtype=int)[counts[:40].argmax(axis=1)]
    corpus = tb.Corpus(counts, terms=corpus.terms, metadata=corpus.metadata)
    options = {"errors": "cluster(firm)", "contrast": "x + 2*x:z", "predict": "z,x"}
    return tb.audit(corpus, FORMULAS, **options, **QUICK)


def rows_of(table):
    tidy = table.tidy().set_index(["panel", "regressor", "topic", "figure"])
    return {(x[0][6:7], *filter(None, x[1:])): row.tolist() for x, row in tidy.iterrows()}


def changed(result, **fields):
    stored, answer = replace(result.stored), result.stored.answer
    coefficients = [replace(each, **fields) for each in answer.coefficients]
    vars(stored)["answer"] = replace(answer, coefficients=coefficients)
    return tb.Audit(stored)


def test_the_second_panel_and_the_usual_coefficients_are_those_of_statsmodels(several):
    model, rows = several.model, rows_of(several.table())
    data = model.metadata.assign(h=np.square(model.shares).sum(axis=1))
    fit = smf.ols("h ~ x + z", data).fit(cov_type="cluster", cov_kwds={"groups": data["firm"]})
    for name in "xz":
        assert rows["B", name, "estimate"][1] == pytest.approx(fit.params[name])
        assert rows["B", name, "std_error"][1] == pytest.approx(fit.bse[name])
        assert several.coef("usual")[2, name] == pytest.approx(fit.params[name])


def test_the_first_panel_coef_and_confint_are_the_overall_rows(several):
    rows, overall = rows_of(several.table()), several.tidy().query("step == 'overall'")
    places = [(1, "x"), (1, "x + 2 x \N{MULTIPLICATION SIGN} z"), (2, "x")]
    places.append((3, "share of the topic “oil0”"))
    for (number, name), row in zip(places, overall.itertuples(), strict=True):
        figures = [row.estimate, row.lower, row.upper]
        assert [rows["A", name, x][number - 1] for x in Span._fields] == figures
        at = number, row.item
        assert [several.coef()[at], *several.confint().loc[at]] == figures
        assert rows["", f"Verdict on {name}"][number - 1].lower().startswith(row.verdict)
    assert several.coef()[1].index.tolist() == ["x", "z", "x:z", "x + 2*x:z"]


def test_each_column_has_its_true_sample(several):
    rows = rows_of(several.table())
    assert rows["", "Observations"][:2] == [400, 360]
    assert rows["", "Observations, panel B"] == [400] * 3
    assert rows["", "Clusters"] == [40] * 3
    assert rows["", "Year fixed effects"] == ["Yes", "", ""]
    for text in several.table().notes, methods_paragraph(several):
        assert "360 of the 400 observations, since the correction needs documents of" in text


def test_topics_are_rows_and_chosen_errors_say_why(audited):
    result = audited[2]
    table, overall = result.table({1: "Taxes"}), result.tidy().query("step == 'overall'")
    assert rows_of(table)["A", "x", "Taxes", "verdict"] == [overall["verdict"].iloc[1]]
    assert result.coef()["x"].tolist() == overall["estimate"].tolist()
    assert f", because {result.stored.regressions[0].errors_reason}." in table.notes
    assert "holds (borderline)" in str(changed(result, borderline=True).table())


def test_controls_can_be_left_to_the_foot(several):
    rows = rows_of(several.table(controls=False))
    assert ("A", "z", "estimate") not in rows
    assert rows["", "z"] == ["Yes", "Yes", ""]


def test_a_row_that_cannot_tell_has_no_figure_and_missing_steps_are_drawn(several):
    unsure = changed(several, verdict=Conclusion.CANNOT_TELL)
    assert unsure.coef().isna().all()
    assert not re.search(r"\[-?\d", str(unsure.table()))
    assert not re.search(r"overall +95% interval +-?\d", unsure.summary())
    assert "after correction" not in methods_paragraph(unsure)
    bare = changed(several, **dict.fromkeys(("usual", "equivalent", "corrected", "refits"), Span()))
    assert "Panel B" not in set(bare.table().tidy()["panel"].str[:7])
    for result in unsure, bare:
        assert result.plot()._repr_png_() and tb.plot_predictions(result)._repr_png_()


def test_codes_and_published_fits_get_their_own_rows_and_sources(simulate, tmp_path):
    corpus, truth = simulate(400, 0)
    table = corpus.metadata.assign(n=corpus.lengths, oil=(truth.shares[:, 0] > 0.4) * 1.0)
    table["oil"] = table["oil"].where(np.random.default_rng(0).permutation(400) < 150)
    shrunk = (corpus.counts.toarray().reshape(-1, 3, 10).sum(axis=2) + 0.4) / (
        corpus.lengths[:, None] + 1.2
    )
    model = tb.Factorization(shrunk, truth.topics, terms=truth.terms, metadata=table)
    formulas = ["coded(oil) ~ x", "share(oil0) ~ x"]
    result = tb.audit(model, formulas, lengths="n", exact=False, workers=1)
    rows = rows_of(result.table())
    assert rows["", "Coded documents"] == [150, ""]
    later = tb.audit(model, formulas[::-1], lengths="n", exact=False, workers=1)
    assert later.coef("codes alone")[2, "x"] == result.coef("codes alone")[1, "x"]
    assert rows["A", "x", "estimate"][0] == result.coef()[1, "x"]
    assert np.isnan(rows["A", "x", "estimate"][1])
    assert rows["C", "x", "estimate"][1] == result.coef("corrected")[2, "x"]
    assert "this one fit alone" in result.summary() and "found in 1 of 1" not in result.summary()
    assert "Panel A in (1) is from the codes" in result.table().notes
    bibliography = tb.write_report(result, tmp_path).with_suffix("") / "references.bib"
    keys = re.findall(r"@\w+{(\w+)", bibliography.read_text("utf-8"))
    assert keys == ["angelopoulos2023", "bell2002", "egami2023", "fuller1987"]


def test_a_topic_that_is_not_found_is_followed_by_those_that_make_it_up(simulate):
    corpus, truth = simulate(400, 0)
    halves = np.tile([1, 0], 15)  # the third topic is a mixture of parts of all three
    topics = truth.topics * (1 - 0.9 * halves)
    topics[2] = truth.topics.sum(axis=0) * halves
    model = tb.Factorization(truth.shares, topics / topics.sum(axis=1)[:, None], terms=truth.terms)
    result = tb.audit(corpus, "shares ~ x", model=model, **QUICK)
    rows, parts = rows_of(result.table()), result.counterparts().query("weight >= 0.2")
    assert len(parts) > 1
    for part in parts.itertuples():
        name = f"recurring: {part.words}"
        assert rows["A", "x", name, "lower"] == [part.lower]


def test_labels_reach_terms_interactions_topics_and_fixed_effects(several):
    labels = {"x": "Treated", "z": "x", "oil0": "Oil", "year": "Wave", "herfindahl": "Focus"}
    rows = rows_of(several.table(labels))
    names = {"Treated", "x", "Treated \N{MULTIPLICATION SIGN} x", "share of the topic “Oil”"}
    assert names | {"Wave fixed effects"} <= {each[1] for each in rows}
    assert rows["", "Dependent variable"][1] == "Focus"
    assert ("A", "Oil", "estimate") in rows_of(several.table({"share(oil0)": "Oil"}))
    assert {"Same (x)", "Same (z)"} <= {
        x[1] for x in rows_of(several.table({"x": "Same", "z": "Same"}))
    }
    for wrong, message in ({"yaer": "Wave"}, "Did you mean 'year'"), ({3: "A"}, "no topic 3"):
        with pytest.raises(tb.InputError, match=message):
            several.table(wrong)


def test_predictions_are_drawn_at_their_values(several):
    table = several.predictions().query("statistic == 'coefficient_2' and x == 1")
    (axes,) = tb.plot_predictions(several, 2).axes
    line = next(each for each in axes.lines if each.get_label() == "x = 1")
    np.testing.assert_allclose(line.get_xydata(), table[["z", "estimate"]])
    band = pd.DataFrame(axes.collections[1].get_paths()[0].vertices).groupby(0)[1]
    np.testing.assert_allclose(np.c_[band.min(), band.max()], table[["lower", "upper"]])


def test_the_plots_take_an_audit_or_say_what_they_take(audited):
    result = audited[2]
    thick = [x.get_xdata() for x in tb.plot_ranges(result).axes[0].lines if x.get_lw() == 2.5]
    np.testing.assert_allclose(
        sorted(map(list, thick[:3])), sorted(result.confint().values.tolist())
    )
    for plot in tb.plot_band, tb.plot_profile, tb.plot_predictions:
        with pytest.raises(tb.InputError, match=r"takes the|not a profile|no predictions"):
            plot(result)


def test_the_corrected_shares_as_outcomes_give_the_corrected_estimates(audited):
    corpus, _, result = audited
    shares = pd.read_csv(result.stored.path / "shares.csv", dtype={"id": str}, index_col="id")
    data = shares.join(corpus.metadata)
    slopes = [smf.ols(f"{name} ~ x", data).fit().params["x"] for name in shares]
    np.testing.assert_allclose(slopes, result.coef("corrected"), atol=1e-6)


def test_the_bibliography_has_just_what_the_paragraph_cites(several, audited):
    for result in several, audited[2]:
        years = re.findall(r"[ (]((?:19|20)\d\d)\)", methods_paragraph(result))
        entries = bibtexparser.parse_string(latex_files(result)["references.bib"]).entries
        assert {each["year"] for each in entries} == set(years) > {"2003", "2004"}


@needs_latex
def test_the_table_compiles_and_its_labels_stay_text(several, tmp_path):
    files = latex_files(several, labels={"x": MARKUP})
    assert files["table.tex"] == several.to_latex({"x": MARKUP})
    text = compiled(files, tmp_path)
    assert all(part in text for part in (*MARKUP.split(), "360"))


@needs_latex
def test_a_table_too_large_for_a_page_is_continued_and_loses_no_row(several, tmp_path):
    table = several.table()
    places = [x._replace(topic=f"T{n}x") for x in table.places[:2] for n in range(30)]
    cells = {x: table.columns[0].cells[x._replace(topic="")] for x in places}
    columns = [replace(table.columns[0], number=f"({n})", cells=cells) for n in range(1, 8)]
    large = replace(table, columns=columns, places=places).to_latex()
    text = compiled(latex_files(several) | {"table.tex": large}, tmp_path)
    assert [text.count(f"T{n}x") for n in range(30)] == [4] * 30
    assert set(re.findall(r"Table (\d)", text)) == {"1"}


@pytest.fixture(scope="module")
def from_texts(simulate, tmp_path_factory):
    folder, (corpus, _) = tmp_path_factory.mktemp("texts"), simulate(120, 1)
    words = np.array([x[:3] + "abcdefghij"[int(x[3])] * 2 for x in corpus.terms])
    texts = [
        f"Secret{n} <b>&amp " + " ".join(words.repeat(x))
        for n, x in enumerate(corpus.counts.toarray())
    ]
    frame = pd.DataFrame({"id": [f"d{n}" for n in range(120)], "text": texts})
    frame.assign(x=corpus.metadata["x"].tolist()).to_csv(folder / "texts.csv", index=False)
    return tb.audit(
        folder / "texts.csv", "share(oilaa) ~ x", text="text", out=folder / "a", **QUICK
    )


def test_the_paragraph_says_how_the_texts_were_prepared(from_texts):
    assert re.match(
        r"We put .* lower case; removed .* numbers .* Snowball stems\. Our topic model",
        methods_paragraph(from_texts),
    )


def test_texts_are_quoted_only_on_request_and_all_text_stays_text(from_texts, tmp_path):
    folder, model = from_texts.stored.path, from_texts.model
    topic = model.topics[:, model.terms.index("oilaa")].argmax()
    typical = model.shares[:, topic].argmax()
    assert main(["report", str(folder), "--label", f"x={MARKUP}", "--excerpts"]) == 0
    page = (folder / "report.html").read_text("utf-8")
    assert page.count("<blockquote>") == 3
    assert f"Secret{typical} &lt;b&gt;&amp;amp" in page
    assert f"size {model.shares[:, topic].mean():.1%}, recurs in 100%" in page
    assert "<b>" not in page + (folder / "report/table.html").read_text("utf-8")
    assert f"'{MARKUP}" in set(pd.read_csv(folder / "report/table.csv")["regressor"])

    page = tb.write_report(from_texts, tmp_path).read_text("utf-8")
    assert f"<bdi>d{typical}</bdi>" in page
    assert not any(b"Secret" in x.read_bytes() for x in tmp_path.rglob("*") if x.is_file())


def test_excerpts_of_counts_need_the_texts(audited, tmp_path):
    with pytest.raises(tb.InputError, match="Give the texts"):
        tb.write_report(audited[2], tmp_path, excerpts=True)
    page = tb.write_report(audited[2], tmp_path, excerpts=[f"Row {n}." for n in range(400)])
    assert f"Row {audited[2].model.shares[:, 0].argmax()}." in page.read_text("utf-8")
