"""A report's LaTeX files: the journal's table, the methods paragraph and a run's ranges."""

from topicbounds.report import tex
from topicbounds.report.references import cited
from topicbounds.report.table import JournalTable
from topicbounds.results.bounds import Bounds
from topicbounds.results.narrative import searches
from topicbounds.results.outer import OUTER
from topicbounds.results.result import Result
from topicbounds.results.summary import Table
from topicbounds.results.wording import capital

_DOCUMENT = r"""\documentclass{article}
\usepackage{iftex,booktabs,tabularx}
\ifPDFTeX\usepackage[T1]{fontenc}\IfFileExists{lmodern.sty}{\usepackage{lmodern}}{}\fi
\addtolength{\textwidth}{80pt}\addtolength{\oddsidemargin}{-40pt}
\begin{document}
\sloppy
%s
\clearpage\bibliographystyle{plain}\bibliography{references}
\end{document}
"""
MOST_ROWS = 20  # of ranges, so that a table fits on a page


def latex_files(result: Result, journal: JournalTable, methods: str) -> dict[str, str]:
    """Fragments to ``\\input``, the works that they cite, and preview.tex, which shows them all."""
    works = cited(methods)
    nocite = rf"\nocite{{{','.join(each.key for each in works)}}}" * bool(works)
    parts = {"methods": f"{tex.HEADER}{tex.escape(methods)}\n{nocite}\n"}
    if journal:
        parts["table"] = journal.to_latex()
    if isinstance(result, Bounds):
        for count, table in enumerate(result.in_full(MOST_ROWS).tables, start=1):
            name = "ranges" + f"-{count}" * (count > 1)
            parts[name] = tex.HEADER + _ranges(result, table, name)
    inputs = "\n".join(
        rf"\input{{{name}}}" + r"\clearpage" * (at % 12 == 11) for at, name in enumerate(parts)
    )
    return {f"{name}.tex": text for name, text in parts.items()} | {
        "references.bib": "".join(f"{each.entry}\n\n" for each in works),
        "preview.tex": _DOCUMENT % inputs,
    }


def _ranges(result: Bounds, table: Table, name: str) -> str:
    # Beside t, the outer range would not fit across a page. The journal's table has it.
    left_out = {"sign", OUTER if "t" in table.headings else ""}
    headings = [each for each in table.headings if each not in left_out]
    body = [tex.line([tex.escape(x if x == "t" else capital(x)) for x in headings]), r"\midrule"]
    for first, *cells in table.lines(headings):
        body.append(tex.line([tex.escape(first), *map(tex.as_math, cells)]))
    notes = [*table.notes, *(f"{x.capitalize()}." for x in searches(result.run, table))]
    notes += ["Cautions apply to these ranges: see the methods."] * bool(result.warnings)
    columns = "r" * (len(headings) - 2) + "l"
    return tex.table(name, table.title, columns, body, " ".join(notes), gap=4)
