"""The manual's examples run, its links lead somewhere, and it names the whole interface.

A page's ``python`` and ``console`` blocks run in order in an empty folder. Blocks marked ``py`` or
``sh`` only illustrate.
"""

import re
import shlex
from itertools import islice
from pathlib import Path

import pytest

import topicbounds as tb
from topicbounds.cli.flags import COMMANDS
from topicbounds.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FIGURE = r"-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?"


def examples(page):
    return re.findall(r"^```(python|console)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.slow
@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {}
    for kind, code in examples(page):
        if kind == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for step in re.split(r"^\$ ", code.replace("\\\n", " "), flags=re.M)[1:]:
            line, *shown = step.splitlines()
            program, *words = shlex.split(line)
            capsys.readouterr()
            assert (program, main(words)) == ("topicbounds", 0)
            printed = " ".join(capsys.readouterr().out.split())
            for piece in "\n".join(shown).split("..."):
                assert_shown(piece, printed)


def assert_shown(piece, printed):
    """The same words, and figures within 5%.

    A Gibbs chain's path depends on the machine's rounding, so the overall interval's ends may move
    by 5% of its largest figure.
    """
    found = re.search(
        f"({FIGURE})".join(map(re.escape, re.split(FIGURE, " ".join(piece.split())))), printed
    )
    assert found, f"{piece}\nis not in\n{printed}"
    figures = map(as_number, found.groups())
    for line in piece.splitlines():
        shown = [as_number(each) for each in re.findall(FIGURE, line)]
        slack = 0.05 * max(x for x in shown if x < 1) if "overall" in line else 0
        assert list(islice(figures, len(shown))) == pytest.approx(shown, rel=0.05, abs=slack), line


def as_number(text):
    return float(text.replace(",", ""))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if page.name not in PAGES[0].read_text("utf-8")] == []


def test_the_library_reference_has_every_name():
    reference = (ROOT / "docs/library.md").read_text("utf-8")
    assert [name for name in tb.__all__ if not re.search(rf"`{name}\b", reference)] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manual_has_every_option(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    options = set(re.findall(r"--[a-z-]*[a-z]", capsys.readouterr().out))
    assert {each for each in options if not re.search(rf"{each}(?![a-z-])", manual)} == set()
    assert f"`{command}" in (ROOT / "docs/command.md").read_text("utf-8")
