import os
import shutil

import pytest

import topicbounds as tb
from tests.report.chromium import open_tab
from tests.report.test_regressions import QUICK, panel

PHONE, DESKTOP = 360, 1280

pytestmark = pytest.mark.slow  # each page is drawn, then loaded in a browser


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    if os.name != "posix" or not (program := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH, on Linux or macOS")
    with open_tab(program, tmp_path_factory.mktemp("chromium")) as opened:
        yield opened


def texts(tab, selector):
    return tab.evaluate(f"[...document.querySelectorAll({selector!r})].map(e => e.textContent)")


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_the_page_fits_its_window_and_fetches_nothing(tab, page_of, kind, width):
    requests = tab.load(page_of(kind), width)
    assert [url for url in requests if not url.startswith("data:")] == [page_of(kind).as_uri()]
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
    spilling = "[...document.querySelectorAll('td, th')].filter(e => e.scrollWidth > e.clientWidth)"
    assert tab.evaluate(f"{spilling}.map(e => e.textContent)") == []
    pictures = tab.evaluate("[...document.images].map(e => e.naturalWidth)")
    assert pictures and all(pictures)
    assert {"Verdict", "Ranges", "Diagnostics", "For the paper"} <= set(texts(tab, "h2"))
    assert not {"nan", "None", "inf"} & set(tab.evaluate("document.body.innerText").split())


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_an_audits_page_fits_its_window_and_its_labels_stay_text(
    tab, audited, odd, tmp_path, width
):
    labels = {"x": odd[1], 0: odd[3], 1: odd[4]}
    page = tb.write_report(audited[2], tmp_path, labels=labels, excerpts=["<i>A</i>"] * 400)
    for each in page, tmp_path / "report" / "table.html":
        assert [x for x in tab.load(each, width) if not x.startswith("data:")] == [each.as_uri()]
        assert each != page or tab.evaluate("document.documentElement.scrollWidth") <= width
        assert texts(tab, "b, i, script") == []
        assert {f"Coefficient on {odd[1]}", odd[3], odd[4]} <= set(texts(tab, ".journal th"))


def test_a_table_with_t_and_outer_ranges_leaves_room_for_the_names(tab, tmp_path):
    result = tb.bounds(panel(), tb.Regression("shares ~ I(x * 1e4) + z", errors="hc1"), **QUICK)
    tab.load(tb.write_report(result, tmp_path), DESKTOP)
    assert {"t", "outer"} <= set(texts(tab, ".ranges th"))
    main, table, name = (
        tab.evaluate(f"document.querySelector({each!r}).offsetWidth")
        for each in ("main", ".ranges", ".ranges th")
    )
    assert name > 100 and table <= main


def test_the_page_shows_the_verdict_and_the_numbers(tab, run_of, page_of):
    result = run_of("posterior")
    tab.load(page_of("posterior"), DESKTOP)
    assert texts(tab, ".verdict strong") == [f"treated: {result.verdicts[0].headline}"]
    row, cells = result.tidy().iloc[0], texts(tab, ".ranges td")
    assert [float(cells[at].partition("(")[0]) for at in (0, 2, 3)] == pytest.approx(
        [row["estimate"], row["lower"], row["upper"]], rel=1e-3
    )
    assert [cell for cell in cells if cell.isalpha()][:2] == ["direct", "pooled"]


@pytest.mark.parametrize(
    ("which", "heading"),
    [
        ("fit", "The band"),
        ("fit", "Topics at both ends"),
        ("profile", "The likelihood profile"),
        ("restricted", "treated, under each restriction"),
        ("undefined", "Warnings"),
    ],
)
def test_sections_appear_where_they_apply(tab, page_of, which, heading):
    tab.load(page_of(which), DESKTOP)
    assert heading in texts(tab, "h2, h3")


def test_markup_stays_text(tab, page_of, odd):
    tab.load(page_of("markup"), DESKTOP)
    assert texts(tab, "b, i, script") == []
    assert {f"group[T.{name}]" for name in odd} <= set(texts(tab, "tbody th"))
    assert {"<b>", "=1+1", "{{x}}", "$a^$"} <= set(texts(tab, ".topics bdi"))


def test_markup_stays_text_in_a_notebook(tab, run_of, tmp_path):
    page = tmp_path / "cell.html"
    page.write_text(f'<meta charset="utf-8">{run_of("markup")._repr_html_()}', "utf-8")
    tab.load(page, DESKTOP)
    assert texts(tab, "b, i, script") == []
    assert {"$t^$ <i>", "<b> vs !", "\\input{x} vs !"} <= set(texts(tab, "tbody th"))
