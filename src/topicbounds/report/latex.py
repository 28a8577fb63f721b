"""A report's LaTeX files: the journal's table, the methods paragraph and a run's ranges."""

from collections.abc import Iterator
from dataclasses import replace

from topicbounds.report.journal import regression_table
from topicbounds.report.methods import methods_paragraph
from topicbounds.report.names import VariableLabels
from topicbounds.report.references import cited
from topicbounds.report.tex import HEADER, as_math, escape, line
from topicbounds.results.audit import Audit
from topicbounds.results.bounds import Bounds
from topicbounds.results.narrative import searches
from topicbounds.results.outer import OUTER
from topicbounds.results.phrases import capital
from topicbounds.results.tables import Row, Table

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


def latex_files(
    result: Bounds | Audit, profile: Bounds | None = None, labels: VariableLabels = None
) -> dict[str, str]:
    """Fragments to ``\\input``, the works that they cite, and preview.tex, which shows them all."""
    paragraph = methods_paragraph(result, profile, labels)
    works = cited(paragraph)
    nocite = rf"\nocite{{{','.join(each.key for each in works)}}}" * bool(works)
    parts = {"methods": f"{HEADER}{escape(paragraph)}\n{nocite}\n"}
    if table := regression_table(result, labels=labels):
        parts["table"] = table.to_latex()
    if isinstance(result, Bounds):
        parts |= _ranges(result)
    inputs = "\n".join(
        rf"\input{{{name}}}" + r"\clearpage" * (at % 12 == 11) for at, name in enumerate(parts)
    )
    return {f"{name}.tex": text for name, text in parts.items()} | {
        "references.bib": "".join(f"{each.entry}\n\n" for each in works),
        "preview.tex": _DOCUMENT % inputs,
    }


def _ranges(result: Bounds) -> Iterator[tuple[str, str]]:
    for count, table in enumerate(result.in_full(MOST_ROWS).tables, start=1):
        name = "ranges" if count == 1 else f"ranges-{count}"
        notes = [
            f"{x.capitalize()}." for x in searches(result.run, {r.search: 0 for r in table.rows})
        ]
        notes += ["Cautions apply to these ranges: see the methods."] * bool(result.warnings)
        yield name, HEADER + _table(_without_outer(table), name, [*table.notes, *notes])


def _without_outer(table: Table) -> Table:
    """Beside t, the outer range would not fit across a page. The journal's table has it."""
    if not {"t", OUTER} <= set(table.headings):
        return table
    rows = [row._replace(figures=row.figures[:-1], beneath=row.beneath[:-1]) for row in table.rows]
    return replace(table, headings=table.headings[:-1], rows=rows)


def _table(table: Table, name: str, notes: list[str]) -> str:
    columns = r">{\raggedright\arraybackslash}X" + "r" * (len(table.headings) - 1) + "l"
    lines = [
        r"\begin{table}[htbp]",
        rf"\caption[{name.capitalize()}]{{{escape(table.title)}}}\label{{tab:topicbounds-{name}}}",
        r"\smallskip\footnotesize\setlength{\tabcolsep}{4pt}",
        rf"\begin{{tabularx}}{{\linewidth}}{{{columns}}}",
        r"\toprule",
        line([escape(x if x == "t" else capital(x)) for x in (*table.headings, "search")]),
        r"\midrule",
        *(line for row in table.rows for line in _lines(row)),
        r"\bottomrule",
        r"\end{tabularx}\par\smallskip",
        rf"{{\footnotesize {escape(' '.join(notes))}\par}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _lines(row: Row) -> Iterator[str]:
    yield line([escape(row.name), *map(as_math, row.figures), escape(row.search)])
    if any(row.beneath):
        yield line(["", *(each and f"({as_math(each)})" for each in row.beneath), ""])
