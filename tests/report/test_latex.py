import shutil
import subprocess

import pypdfium2
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import topicbounds as tb
from tests.report.test_regressions import QUICK, panel
from topicbounds.report import writing
from topicbounds.report.methods import methods_paragraph
from topicbounds.report.tex import escape

pytestmark = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex on PATH")


def latex_files(result, labels=None):
    table = tb.regression_table(result, labels=labels)
    return writing.latex_files(result, table, methods_paragraph(result, labels=labels))


def compiled(files, folder):
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "preview.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert "Overfull" not in done.stdout and "too large" not in done.stdout
    with pypdfium2.PdfDocument(folder / "preview.pdf") as pdf:
        return "".join(page.get_textpage().get_text_range() for page in pdf)


@pytest.mark.slow
@pytest.mark.parametrize("which", ["posterior", "profile", "restricted", "undefined"])
def test_tables_and_methods_compile(run_of, which, tmp_path):
    result = run_of(which)
    text = compiled(latex_files(result), tmp_path)
    assert f"{abs(result.tidy()['upper'][0]):.4g}" in text


def test_every_topic_with_errors_and_outer_ranges_fits_the_page(tmp_path):
    result = tb.bounds(panel(), tb.Regression("shares ~ I(x * 1e4)", errors="hc1"), **QUICK)
    assert "Braces hold" in compiled(latex_files(result), tmp_path)


def test_markup_stays_text(run_of, tmp_path):
    text = compiled(latex_files(run_of("markup")), tmp_path)
    for name in ("=1+1", "<b>", "50%_x", "$a^$", "{{x}}", "\\input{x}", "U+8D27"):
        assert name in text


@pytest.mark.slow
@settings(max_examples=3, phases=[Phase.generate])  # shrinking would compile for minutes
@given(st.lists(st.text(max_size=20), min_size=40, max_size=40))
def test_any_text_compiles(run_of, tmp_path_factory, names):
    files = latex_files(run_of("fit"))
    everything = [*names, " ".join(map(chr, range(0x250))), "[-1, -2] --- '' ,, !` ?`"]
    files["methods.tex"] += "\n\n".join(map(escape, everything)) + " Finished."
    assert "Finished." in compiled(files, tmp_path_factory.mktemp("latex"))
