import pandas as pd
import pytest

import topicbounds as tb


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_every_kind_of_run_has_a_page_figures_and_a_notebook_view(run_of, page_of, kind):
    parts = page_of(kind).with_suffix("")
    figures = {path.stem for path in parts.glob("*.svg")}
    assert len(figures) == page_of(kind).read_text("utf-8").count("<img ") > 0
    for name in figures:
        assert (parts / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (parts / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    assert "\\toprule" in (parts / "ranges.tex").read_text("utf-8")
    assert run_of(kind).tidy()["search"][0] in run_of(kind)._repr_html_()


@pytest.mark.slow
@pytest.mark.parametrize("which", ["posterior", "profile", "markup", "undefined"])
def test_the_stata_table_has_every_row_and_digit(run_of, page_of, which):
    table = pd.read_stata(page_of(which).with_suffix("") / "ranges.dta")
    pd.testing.assert_frame_equal(table, run_of(which).tidy(), check_dtype=False, check_exact=True)


def test_no_cell_of_the_csv_is_a_formula(run_of, page_of):
    table = pd.read_csv(page_of("markup").with_suffix("") / "ranges.csv")
    assert "'=1+1" in set(table["item"])
    assert not table["item"].str.startswith("=").any()
    assert table["lower"].to_numpy() == pytest.approx(run_of("markup").tidy()["lower"].to_numpy())


def test_writing_again_gives_the_same_bytes_and_spares_edits(run_of, tmp_path):
    tb.write_report(run_of("function"), tmp_path)
    (tmp_path / "report" / "mine.txt").write_text("notes")
    first = contents(tmp_path)
    tb.write_report(run_of("function"), tmp_path)
    assert contents(tmp_path) == first

    (tmp_path / "report" / "ranges.tex").write_text("my own caption")
    edited = contents(tmp_path)
    with pytest.raises(tb.InputError, match=r"ranges\.tex.*Nothing was changed"):
        tb.write_report(run_of("function"), tmp_path)
    assert contents(tmp_path) == edited


@pytest.mark.slow
def test_a_profile_joins_the_page_and_leaves_it_again(run_of, tmp_path):
    page = tb.write_report(run_of("fit"), tmp_path, profile=run_of("profile"))
    text = page.read_text("utf-8")
    for phrase in ("treated, in the profile", "The likelihood profile", "We also maximised"):
        assert phrase in text
    assert len(pd.read_csv(tmp_path / "report" / "profile.csv")) == len(run_of("profile").curve())
    tb.write_report(run_of("fit"), tmp_path)
    assert not list((tmp_path / "report").glob("profile.*"))


@pytest.mark.parametrize(
    ("which", "other", "message"),
    [
        ("fit", "sample", "not a profile"),
        ("profile", "profile", "a profile already"),
        ("markup", "profile", "other documents"),
        ("two topics", "profile", "another number of topics"),
        ("periods", "profile", "same formula"),
    ],
)
def test_a_profile_of_something_else_is_refused(run_of, which, other, message, tmp_path):
    with pytest.raises(tb.InputError, match=message):
        tb.write_report(run_of(which), tmp_path, profile=run_of(other))


def test_a_table_can_give_the_column_for_the_band(run_of, tmp_path):
    result = tb.read_run(run_of("fit").run.path)
    table = pd.DataFrame({"id": result.run.labels.documents, "wave": range(30)})
    with pytest.raises(tb.InputError, match="no column 'wave'"):
        tb.write_report(result, tmp_path, time="wave")
    tb.write_report(result, tmp_path, time="wave", metadata=table)
    assert ">wave<" in (tmp_path / "report" / "band.svg").read_text("utf-8")
