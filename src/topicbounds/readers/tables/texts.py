"""Whether a file is a table of texts, and which of its columns hold the texts and the ids."""

import re
from itertools import islice
from pathlib import Path

import numpy as np

from topicbounds.core.errors import InputError, listing
from topicbounds.core.metadata.dates import is_date
from topicbounds.core.metadata.parsing import as_text, is_blank, is_id_name, is_number
from topicbounds.core.pairing import is_numbering
from topicbounds.readers.exports import ABSTRACTS, records_in
from topicbounds.readers.files import open_text
from topicbounds.readers.tables.counts import named_roles
from topicbounds.readers.tables.table import Table

_WIDEST = 300  # columns searched for texts; count tables have thousands
_SNIFFED_CHARACTERS = 1 << 14
_FEWEST_WORDS = 4  # of running text, on average
_TEXT_NAMES = ("text", "texts", "content", "body", "speech", "tokens", "transcript")


def is_table(path: str | Path) -> bool:
    """A .txt file may be an exported table: that has tabs, numbers or a column of texts."""
    with open_text(path) as file:
        start = [*islice(file, 10), *file.readlines(_SNIFFED_CHARACTERS)]
    lines = [line.strip() for line in start if line.strip()]
    if not lines or records_in("".join(start)) or all("\t" in line for line in lines[-3:]):
        return True
    names = re.split(r'[,;|"]', lines[0].lower())
    pieces = re.split(r"[\s,;|]+", " ".join(lines[1:] or lines)[-_SNIFFED_CHARACTERS:])
    return bool(set(names) & set(_TEXT_NAMES)) or 4 * sum(map(is_number, pieces)) >= len(pieces)


def has_texts(table: Table) -> bool:
    """Whether a table is for counting, as opposed to counts."""
    found = _text_columns(table)
    if (roles := named_roles(table)) and found in ([], [table.header[roles.row]]):
        ids = [as_text(row[roles.row]) for row in table.sample]
        if len(set(ids)) < len(ids) or _mean_length(table, roles.row) < _FEWEST_WORDS:
            return False
    exported = table.aliases or (table.export and table.export.further_rows)
    if any(exported or name.lower() in _TEXT_NAMES for name in found):
        return True
    # A count table may have long titles as its ids, or beside them.
    numbers = sum(map(is_number, table.sample[0])) if table.sample else 0
    return bool(found) and (numbers == 0 or (found != table.header[:1] and numbers < 20))


def text_column(table: Table) -> str:
    """The one column that looks like texts."""
    found = _text_columns(table) or [n for n in table.header if n.lower() in _TEXT_NAMES]
    if len(found) != 1:
        choices = listing(found or filter(None, table.header))
        raise InputError(f"Name the column of texts: one of {choices}.", see="--text")
    name = found[0]
    if _length(name) >= _FEWEST_WORDS and not table.export and not name.endswith("?"):
        raise InputError(
            f"Line {table.header_line} looks like a text, not a header: {name[:40]!r}. Add a "
            "header above it, or name the column.",
            see="--text",
        )
    if name.lower() != "text":
        table.note(f"The texts are those in column {name!r}.")
    return name


def id_positions(table: Table, text_at: int) -> list[int]:
    """Where the ids may be, the likeliest first: an export's, one called id, or a first column."""
    others = [at for at in range(len(table.header)) if at != text_at]
    if not table.header[0] and is_numbering([as_text(row[0]) for row in table.sample]):
        others = others[1:]
    first = [at for at in others[:1] if is_id_name(table.header[at])]
    named = [at for at in others if table.header[at].lower() in ("id", "doc_id")]
    found = [*table.export_ids, *first, *named, *(at for at in others[:1] if at < text_at)]
    return list(dict.fromkeys(found))


def _text_columns(table: Table) -> list[str]:
    named = [
        (name, _mean_length(table, at)) for at, name in enumerate(table.header[:_WIDEST]) if name
    ]
    known = [name for name, words in named if name.lower() in _TEXT_NAMES and words > 0]
    wordy = [name for name, words in named if words >= _FEWEST_WORDS]
    return known or [name for name in wordy if name.lower() in ABSTRACTS][:1] or wordy


def _mean_length(table: Table, at: int) -> float:
    cells = [row[at] for row in table.sample if not is_blank(row[at])]
    return float(np.mean([_length(cell) for cell in cells])) if cells else 0


def _length(cell: object) -> int:
    if isinstance(cell, str):
        return 0 if is_number(cell) else 1 if is_date(cell) else len(cell.split(maxsplit=50))
    return len(cell) if isinstance(cell, list | tuple | np.ndarray) else 0
