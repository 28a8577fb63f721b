"""The one table reader: finds the header, then streams the rows under it."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import pandas as pd

from topicbounds.core.errors import InputError, listing, suggestion
from topicbounds.core.metadata.parsing import (
    as_terms,
    as_text,
    is_blank,
    is_missing_number,
    is_number,
)
from topicbounds.core.output import unescape
from topicbounds.core.pairing import is_id_name, is_row_number_name
from topicbounds.readers.exports import PLAIN_ANSWERS, Export, find_export
from topicbounds.readers.tables.formats import Row, open_source

_SAMPLED_ROWS = 50
_WIDEST_EXPORT = 200  # columns that are searched; count tables have thousands


@dataclass(frozen=True, eq=False)
class Column:
    """A column's place, its name ('' for none) and its first cells, which suggest its role."""

    at: int
    name: str
    sample: Sequence[Any]

    def is_called(self, names: Container[str]) -> bool:
        return self.name.lower() in names

    @property
    def numbers(self) -> int:
        return sum(map(is_number, self.sample))

    @property
    def is_text(self) -> bool:
        words = not (any(map(is_number, self.sample)) or all(map(is_missing_number, self.sample)))
        return bool(self.name) and words

    @property
    def repeats(self) -> bool:
        return len(set(map(as_text, self.sample))) < len(self.sample)


class Table:
    """A file or DataFrame as a header and rows of raw cells, with ``notes`` on what was skipped.

    Use it within ``files.reading``, which names the file in errors. ``aliases`` are other names of
    columns, ``options`` the box that each stands for in a survey, and ``export`` the program that
    wrote the table, if that shows.
    """

    def __init__(self, source: str | Path | pd.DataFrame, notes: list[str] | None = None) -> None:
        self.name = "the table" if isinstance(source, pd.DataFrame) else Path(source).name
        self.notes = [] if notes is None else notes
        self._source = open_source(source, self.notes)
        self.delimiter, typed = self._source.delimiter, self._source.typed
        self.aliases, self.options = self._source.aliases, dict[str, str]()
        with closing(self._source.rows()) as rows:
            sample = list(islice((row for row in rows if _extent(row[1])), _SAMPLED_ROWS))
        if not sample:
            raise InputError("The table is empty. Check that this is the right file.")
        top = _as_texts([cells[:_WIDEST_EXPORT] for _, cells in sample[:20]])
        at, self.export, further = find_export(top, titles=0 if typed else 6)
        at, unnamed = (at, 0) if further or typed else _find_header(sample)
        self.header_rows = [cells for _, cells in sample[at : at + further + 1]]
        header = self._joined_header(self.export) if self.export and further else sample[at][1]
        lines = [line for line, _ in sample[at + further :]]
        self.header_line, self._last_header_line = sample[at][0], lines[0]
        body = [header, *(cells for _, cells in sample[at + further + 1 :])]
        self._double_spaced = len(lines) > 1 and all(b > a + 1 for a, b in pairwise(lines))
        self._margin = 0 if typed or unnamed else min(map(_indent, body))
        self._end = max(_extent(header) + unnamed, _usual_extent(body))
        self._least = self._end if self.delimiter else 0
        self.header_cells = self._cut([""] * unnamed + header)
        self.header = list(map(self.name_in, self.header_cells))
        cells = enumerate(zip(self.header, *map(self._cut, body[1:]), strict=True))
        self.columns = [Column(at, each[0], each[1:]) for at, each in cells]
        if at:
            self.note(
                f"The header of {self.name} is line {self.header_line}; the text above it "
                "was skipped."
            )

    @property
    def export_ids(self) -> list[Column]:
        pattern = self.export.column if self.export and self.export.has_ids else "(?!)"
        return [each for each in self.columns if re.fullmatch(pattern, each.name)]

    @property
    def is_bare(self) -> bool:
        """Whether the first line holds nothing but numbers, so that no column has ids."""
        return all(map(is_number, self.header))

    @property
    def filled(self) -> list[Column]:
        """The columns but for those with neither a name nor a value."""
        return [each for each in self.columns if each.name or not all(map(is_blank, each.sample))]

    @property
    def first(self) -> Column:
        """The first column, or the second where R or pandas has put row numbers before the ids."""
        first = self.columns[0]
        if not is_row_number_name(first.name) or len(self.columns) < 3 or not first.sample:
            return first
        second, numbered = self.columns[1], all(as_text(x).isdecimal() for x in first.sample)
        named = not any(is_number(cell) or is_blank(cell) for cell in second.sample)
        return second if numbered and (named or is_id_name(second.name)) else first

    def _joined_header(self, export: Export) -> list[str]:
        """The columns' names, from an export's first two rows."""
        rows = len(self.header_rows)
        self.note(f"The first {rows} rows of {self.name} were read as {export.program}'s header.")
        names, below = _as_texts(self.header_rows[:2])
        if not export.options:
            pairs = zip(below, names, strict=True)
            self.aliases |= {text: name for text, name in pairs if below.count(text) == 1}
            return names
        question = ""
        for at, (name, option) in enumerate(zip(names, below, strict=True)):
            # A question stands over its first option alone. pandas names the gaps.
            question = name if name and not name.startswith("Unnamed: ") else question
            if option not in PLAIN_ANSWERS:
                names[at] = f"{question} - {option}"
                self.options[names[at]] = option
        return names

    def name_in(self, cell: object) -> str:
        """A cell as an id or term."""
        return unescape(as_text(cell)) if self.delimiter else as_text(cell)

    def names(self, rows: Iterable[list[Any]], column: Column) -> list[str]:
        return [self.name_in(row[column.at]) for row in rows]

    def terms_in(self, cells: Iterable[object]) -> list[str]:
        """Cells as terms: see `as_terms`."""
        return as_terms(unescape(c) if self.delimiter and isinstance(c, str) else c for c in cells)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def column(self, name: str, flag: str = "") -> Column:
        """The one that the user named, with this flag on the command line."""
        if name not in self.header and self.aliases.get(name) in self.header:
            name = self.aliases[name]
        if name not in self.header:
            hint = suggestion(name, filter(None, self.header))
            raise InputError(f"There is no column {name!r}. {hint}", see=flag)
        if self.header.count(name) > 1:
            raise InputError(f"Several columns are called {name!r}. Rename all but one.")
        return self.columns[self.header.index(name)]

    def rows(self) -> Iterator[Row]:
        """The data rows, each as wide as the header."""
        remarks: list[Row] = []  # lone cells, which are footnotes unless more data follows
        previous = self._last_header_line
        gaps: list[Row] = []  # blank lines, which in a table of one column are rows if more follow
        for line, cells in self._source.rows():
            if line <= self._last_header_line:
                continue
            extent = _extent(cells)
            # In a table of one column, a blank cell is a row that holds its place.
            if not extent and not (len(self.header) == 1 and (self._source.typed or cells == [""])):
                previous = -1
                if len(self.header) == 1 and not self._double_spaced:
                    gaps.append((line, [""]))
                continue
            yield from gaps
            gaps.clear()
            if self._source.typed:
                yield self._fitted(line, cells)
            elif self._is_remark(cells, extent, previous < 0 or bool(remarks)):
                remarks.append((line, cells))
            elif cells in self.header_rows and not all(map(is_number, cells)):
                self.note(f"Repeats of the header in {self.name} were skipped.")
            else:
                yield from (self._fitted(*row) for row in remarks if not _is_comment(row[1]))
                remarks.clear()
                yield self._fitted(line, cells)
            previous = line
        if remarks:
            texts = (as_text(cells[self._margin])[:40] for _, cells in remarks)
            self.note(f"Lines under the table in {self.name} were skipped: {listing(texts, 3)}.")

    def _is_remark(self, cells: list[Any], extent: int, set_apart: bool) -> bool:
        if len(self.header) == 1 or extent != self._margin + 1:
            return False
        text = as_text(cells[self._margin])
        wordy = " " in text and (len(cells) < self._least or ":" in text or text.count(" ") > 2)
        return set_apart or wordy or _is_comment(cells)

    def _fitted(self, line: int, cells: list[Any]) -> Row:
        if len(cells) == self._end and not self._margin:
            return line, cells
        if len(cells) < self._least:
            raise InputError(
                f"Line {line} has {len(cells)} cells where the header has {self._end}. The file "
                "may be truncated; otherwise fill in the row."
            )
        if _extent(cells) > self._end or _indent(cells) < self._margin:
            raise InputError(
                f"Line {line} has {_extent(cells)} cells where the header has {self._end}. Name "
                "every column, and put quotation marks around text that holds the separator."
            )
        return line, self._cut(cells)

    def _cut(self, cells: list[Any]) -> list[Any]:
        return (cells + [None] * self._end)[self._margin : self._end]


def _as_texts(rows: list[list[Any]]) -> list[list[str]]:
    """The cells' starts, each on one line, in rows of one length."""
    width = max(map(len, rows))
    texts = ([" ".join(as_text(cell)[:1000].split()) for cell in row] for row in rows)
    return [row + [""] * (width - len(row)) for row in texts]


def _find_header(sample: list[Row]) -> tuple[int, int]:
    """The header's place among the first rows, and how many leading columns it leaves out."""
    rows = [cells for _, cells in sample]
    end = _usual_extent(rows)
    width = end - min(map(_indent, rows))
    for at, cells in enumerate(rows[:-1]):
        below = rows[at + 1]
        if _is_comment(cells) and not any(map(is_number, below)):
            continue
        # R writes no name for its column of row names.
        if 1 < len(cells) == _extent(cells) == end - 1 and _is_data(below, rows[at + 2 :]):
            return at, 1
        if _extent(cells) >= end and 2 * _filled(cells) >= width:
            # A title may be as wide as the table, but has gaps in it or a blank line under it.
            doubtful = sample[at + 1][0] > sample[at][0] + 1 or _filled(cells) < _filled(below)
            if not doubtful or _is_data(below, rows[at + 2 :]):
                return at, 0
    return 0, 0


def _is_data(cells: list[Any], later: list[list[Any]]) -> bool:
    """False for a row of names above rows with numbers."""
    if _indent(cells) and later and not _indent(later[0]):
        return False
    return any(map(is_number, cells)) or not (later and any(map(is_number, later[0])))


def _is_comment(cells: list[Any]) -> bool:
    return isinstance(cells[0], str) and cells[0].startswith(("# ", "```"))


def _usual_extent(rows: Iterable[list[Any]]) -> int:
    extents = Counter(map(_extent, rows))
    if sum(extents.values()) - extents[1] > 1:
        del extents[1]  # titles and footnotes may outnumber the rows of a short table
    return max(extents, key=lambda extent: (extents[extent], extent))


def _extent(cells: list[Any]) -> int:
    """The number of cells up to the last filled one."""
    end = len(cells)
    while end and is_blank(cells[end - 1]):
        end -= 1
    return end


def _filled(cells: list[Any]) -> int:
    return sum(not is_blank(cell) for cell in cells)


def _indent(cells: list[Any]) -> int:
    return next((at for at, cell in enumerate(cells) if not is_blank(cell)), len(cells))
