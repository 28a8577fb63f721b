"""Count the texts of a list, a folder or a table, as documents with their ids and metadata."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pandas as pd

from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import InputError, listing
from topicbounds.core.labels import TEXTS, Labels, index_ids, make_labels
from topicbounds.core.metadata.parsing import as_text, as_texts, is_blank, is_date, is_number
from topicbounds.core.model import Model, point_of
from topicbounds.core.pairing import is_id_name, is_numbering, numbering
from topicbounds.readers import files
from topicbounds.readers.counts import matrix_format, named_roles
from topicbounds.readers.exports import ABSTRACTS, WEB_PAGE, records_in
from topicbounds.readers.tables.column_types import plain_ids, typed_frame
from topicbounds.readers.tables.metadata import Keys, Metadata, attach, listed, set_apart
from topicbounds.readers.tables.table import Column, Table
from topicbounds.readers.text.counting import Text, count_stream, first_texts
from topicbounds.readers.text.inference import SAMPLED_CHARACTERS, preparation_like
from topicbounds.readers.text.preparation import Preparation, as_json, from_json
from topicbounds.store.sources import source_of

_SPLITS = {"paragraphs": re.compile(r"\n\s*\n|\r\r"), "lines": re.compile(r"[\r\n]+")}
EXCEL_CELL_LIMIT = 32_767
_TEXT_FILES = (".txt", ".text", ".md", ".pdf")
_WIDEST = 300  # columns searched for texts; count tables have thousands
_SNIFFED_CHARACTERS = 1 << 14
_FEWEST_WORDS = 4  # of running text, on average
_TEXT_NAMES = ("text", "texts", "content", "body", "speech", "tokens", "transcript")


class CountedTexts(Corpus):
    """A corpus that remembers how it was counted."""

    preparation: Preparation
    dropped_tokens: dict[str, int]  # by reason


def count_texts(
    texts: Any,
    preparation: Preparation | Model | None = None,
    *,
    text_column: str | None = None,
    id_column: str | None = None,
    metadata: Metadata = None,
    select: Mapping[str, object] | None = None,
    merge: str | Sequence[str] = (),
    split: str | None = None,
    join: Keys = (),
    encoding: str | None = None,
) -> CountedTexts:
    """Turn D texts into counts of V terms.

    texts: a file or DataFrame with a column of texts, a folder of text and PDF files, a dict or
        Series of texts by id, or a list of texts or of token lists, which are taken as they are.
    preparation: how to count. By default words are stemmed and English stop words dropped. Under a
        model, texts are counted as its own were, which for another program's its terms must show.
    text_column, id_column: a table's columns of texts and of ids. Its others become metadata.
    metadata: further tables, with a row for each text, or for each value of one of those columns.
    select: keep only the rows that have these values in these columns.
    merge: add up the rows that agree in this column, or these.
    split: 'paragraphs' or 'lines', to make a document of each piece.
    join, encoding: as for `read_counts`.

    Returns a ``Corpus`` that also has ``dropped_tokens``, by reason, and ``preparation``, which
    counts new texts alike.
    """
    if not isinstance(preparation, Preparation | Model | None):
        raise InputError(f"The second argument must be a Preparation, not {preparation!r}.")
    options: dict[str, Any] = {"text_column": text_column, "id_column": id_column}
    select = {name: as_text(value) for name, value in (select or {}).items()}
    options |= {"select": select, "merge": merge, "split": split}
    with files.decoding(encoding), files.reading(texts):
        documents = _Documents(texts, **options)
        if not (first := first_texts(stream := iter(documents), SAMPLED_CHARACTERS)):
            raise InputError(f"There are no texts{' with the selected values' if select else ''}.")
        settings = _settings(preparation, [text for _, text in first], notes := documents.notes)
        counted = count_stream(chain(first, stream), settings)
        if not counted.counts.nnz:
            lost = ", ".join(f"{count:,} as {why}" for why, count in counted.dropped.items())
            raise InputError(
                f"No words are left to count (dropped: {lost or 'none'}). Check the column of "
                "texts and the limits on the vocabulary."
            )
        wholes = documents.wholes.labels()
        corpus = CountedTexts(counted.counts, documents.ids(wholes), counted.preparation.vocabulary)
    used, owners = np.unique(np.array(documents.owners)[corpus.input_rows], return_inverse=True)
    wholes = wholes.keeping(np.isin(range(len(wholes.documents)), used))
    wholes = wholes.noting(*notes, *counted.notes, *counted.why_empty(corpus.labels.dropped))
    tables, codes = set_apart(metadata)
    with files.decoding(encoding):
        wholes = attach(wholes, tables, id_column, join, required=id_column not in wholes.metadata)
        labels = wholes
        if split:  # each piece takes the metadata of its whole
            frame = wholes.metadata
            frame = frame if "document" in frame else frame.assign(document=list(wholes.documents))
            labels = replace(corpus.labels, notes=wholes.notes, joined_on=wholes.joined_on)
            labels = replace(labels, metadata=frame.iloc[owners].set_axis(list(corpus.documents)))
        source = source_of(TEXTS, texts, **options, encoding=encoding)
        joined = (replace(each, of_wholes=True) for each in wholes.sources)
        labels = replace(labels, sources=(replace(source, numbered=wholes.positional), *joined))
        labels = attach(labels, codes, id_column)  # people code the pieces
    labels = replace(labels, language=settings.stemmer, counting=as_json(counted.preparation))
    corpus.labels = replace(labels, terms=corpus.terms)
    corpus.preparation, corpus.dropped_tokens = counted.preparation, counted.dropped
    return corpus


def texts_of(
    texts: Any, wanted: Iterable[object], *, encoding: str | None = None, **options: Any
) -> dict[str, str]:
    """The raw texts of these documents by id, from the source and options of `count_texts`.

    Merged rows have a blank line between them, and tokens a space. Only these texts are held in
    memory: the others wait in a temporary file until the ids are known.
    """
    with (
        files.decoding(encoding),
        files.reading(texts),
        TemporaryFile("w+", encoding="ascii") as spool,
    ):
        documents = _Documents(texts, **options)
        for row, text in documents:
            spool.write(json.dumps([row, text if isinstance(text, str) else " ".join(text)]) + "\n")
        wholes = documents.wholes.labels()
        ids = documents.ids(wholes) or wholes.documents
        found: dict[str, list[str]] = {name: [] for name in as_texts(wanted)}
        spool.seek(0)
        for row, text in map(json.loads, spool):
            found.get(ids[row], []).append(text)
        if unknown := [name for name, parts in found.items() if not parts]:
            raise InputError(
                f"There is no text for {listing(unknown)}; the ids are {listing(ids, 3)}. Give "
                "the texts and options that were counted."
            )
    return {name: "\n\n".join(parts) for name, parts in found.items()}


def _settings(
    given: Preparation | Model | None, sample: list[Text], notes: list[str]
) -> Preparation:
    tokenized = not isinstance(sample[0], str)
    if isinstance(given, Preparation | None):
        settings = given or Preparation()
    elif given.labels.counting:
        settings = from_json(given.labels.counting)
    elif numbering(given.terms) is not None:
        settings = Preparation()
    elif tokenized:
        settings = Preparation(vocabulary=given.terms)
    else:
        model = point_of(given)
        frequencies = model.shares.mean(axis=0) @ model.topics
        settings = preparation_like(model.terms, frequencies, list(map(str, sample)))
        how = f"{settings.stemmer.title()} stems" if settings.stemmer else "whole words"
        notes.append(f"The texts were counted in the model's terms, which are {how}.")
    return replace(settings, tokenized=True) if tokenized else settings


class _Documents:
    """Gives each text with the number of its document.

    A whole is a row, a file or a merged group. A document is a whole, or a piece of a split one.
    """

    def __init__(
        self,
        texts: Any,
        text_column: str | None = None,
        id_column: str | None = None,
        select: Mapping[str, object] | None = None,
        merge: str | Sequence[str] = (),
        split: str | None = None,
    ) -> None:
        if split is not None and (split not in _SPLITS or merge):
            raise InputError(
                "Texts split into 'paragraphs' or 'lines', and not if rows are merged."
            )
        self.split, self.notes = split, list[str]()
        self.owners: list[int] = []  # for each document, its whole
        self.wholes: _NamedTexts | _TableTexts
        if _is_table(texts, text_column):
            table = Table(texts, self.notes)
            self.wholes = _TableTexts(table, text_column, id_column, select or {}, listed(merge))
        elif select or merge:
            raise InputError("Only the rows of a table can be selected or merged.")
        else:
            self.wholes = _NamedTexts(texts, self.notes)

    def __iter__(self) -> Iterator[tuple[int, Text]]:
        for whole, text in self.wholes:
            for piece in self._pieces(text):
                if self.split or whole == len(self.owners):
                    self.owners.append(whole)
                yield len(self.owners) - 1 if self.split else whole, piece

    def _pieces(self, text: Any) -> list[Any]:
        if isinstance(text, (list, tuple, np.ndarray)):
            if self.split or not all(isinstance(token, str) for token in text):
                raise InputError("A list of tokens must hold strings only, and cannot be split.")
            return [text]
        text = text if isinstance(text, str) else as_text(text)
        if self.split is None:
            return [text]
        return [piece for piece in _SPLITS[self.split].split(text) if piece.strip()] or [""]

    def ids(self, wholes: Labels) -> Sequence[str] | None:
        if self.split is None:
            return None if wholes.positional else wholes.documents
        if len(self.owners) == len(wholes.documents):
            self.notes.append(f"No text has several {self.split}; try splitting by lines.")
        starts = np.searchsorted(self.owners, self.owners).tolist()
        pieces = enumerate(zip(self.owners, starts, strict=True))
        return [f"{wholes.documents[whole]}#{at - start + 1}" for at, (whole, start) in pieces]


class _NamedTexts:
    """Gives each text once, with its number. After that the ``labels`` are known."""

    def __init__(self, texts: Any, notes: list[str]) -> None:
        self._records, self._names = _records(texts, notes), list[str | None]()

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        for number, (name, text) in enumerate(self._records):
            self._names.append(name)
            yield number, text

    def labels(self) -> Labels:
        ids = None if None in self._names else self._names
        return make_labels((len(self._names), 0), ids, ())


class _TableTexts:
    """Likewise for the selected rows of a table. Rows that are merged share a number."""

    def __init__(
        self, table: Table, text: str | None, ids: str | None, select: Mapping, merge: list[str]
    ) -> None:
        self._table, self._guessed = table, ids is None or bool(merge)
        self._text = _only_text_column(table) if text is None else table.column(text, "--text")
        self._ids = self._likely_ids() if self._guessed else [table.column(str(ids), "--id")]
        self._select = {table.column(name, "--select").at: as_text(x) for name, x in select.items()}
        self._merge = [table.column(name, "--merge").at for name in merge]
        self._rows: list[list[Any]] = []  # without their texts; of a merged group, the first
        self._groups: dict[tuple[str, ...], int] = {}
        self._varying: set[int] = set()  # columns that differ within a merged group

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        table, ids = self._table, self._ids[:1]
        certain = any(each in table.export_ids or is_id_name(each.name) for each in ids)
        for line, cells in table.rows():
            text, cells[self._text.at] = cells[self._text.at], None
            nothing = is_blank(text) and any(is_blank(cells[each.at]) for each in ids)
            # It is a row of units or totals. Where the ids are in doubt, it may hold a place.
            if nothing and (line == table.header_line + 1 or certain):
                table.note(f"Line {line} of {table.name} has no id and no text, and was skipped.")
            elif not self._select or all(as_text(cells[at]) == x for at, x in self._select.items()):
                _refuse_cut(text, line)
                missing = table.delimiter and text in ("NA", "NULL", "NaN", "#N/A")
                yield self._number(cells), "" if missing else text

    def _number(self, cells: list[Any]) -> int:
        if self._merge:
            if "" in (key := tuple(as_text(cells[at]) for at in self._merge)):
                raise InputError("A row is blank in a column to merge by. Fill it in on every row.")
            if (group := self._groups.setdefault(key, len(self._rows))) < len(self._rows):
                pairs = enumerate(zip(cells, self._rows[group], strict=True))
                self._varying.update(at for at, (a, b) in pairs if as_text(a) != as_text(b))
                return group
        self._rows.append(cells)
        return len(self._rows) - 1

    def labels(self) -> Labels:
        table, (id_column, ids) = self._table, self._found_ids()
        if ids is None and len(table.header) > 1:
            table.note("The rows are numbered from 0; name a column of ids, or merge rows.")
        if varying := listing(table.header[at] for at in sorted(self._varying)):
            table.note(f"Columns that vary within a merged document were left out: {varying}.")
        labels = make_labels((len(self._rows), 0), ids, ())
        kept = [x for x in table.columns if x is not self._text and x.at not in self._varying]
        frame = typed_frame(table, self._rows, kept, id_column or next(iter(self._ids), None))
        return replace(labels, metadata=frame.set_axis(list(labels.documents)))

    def _found_ids(self) -> tuple[Column | None, list[str] | None]:
        if self._merge:
            parts = [plain_ids(list(part), self._table) for part in zip(*self._groups, strict=True)]
            return None, ["_".join(key) for key in zip(*parts, strict=True)]
        for column in self._ids:
            ids = self._table.names(self._rows, column)
            if not self._guessed or ("" not in ids and len(set(ids)) == len(ids)):
                return column, plain_ids(ids, self._table)
            if is_id_name(name := column.name):
                self._table.note(f"The column {name!r} has blanks or repeats, so it gives no ids.")
        return None, None

    def _likely_ids(self) -> list[Column]:
        """The likeliest first: an export's, one called id, or a first column."""
        first = self._table.columns[0]
        others = [each for each in self._table.columns if each is not self._text]
        if not first.name and is_numbering(as_texts(first.sample)):
            others = others[1:]
        found = self._table.export_ids + [each for each in others[:1] if is_id_name(each.name)]
        found += [each for each in others if each.is_called(("id", "doc_id"))]
        return list(dict.fromkeys(found + [x for x in others[:1] if x.at < self._text.at]))


def _is_table(texts: Any, text_column: str | None) -> bool:
    """A .txt file may be an exported table: that has tabs, numbers or a column of texts."""
    if isinstance(texts, str) and ("\n" in texts or len(texts) > 250):
        raise InputError("Give a list of texts, or the path of a table or folder, not one text.")
    if not isinstance(texts, str | Path) or Path(texts).expanduser().is_dir():
        return isinstance(texts, pd.DataFrame)
    if text_column is not None or files.suffix(texts) not in _TEXT_FILES:
        return True
    if files.suffix(texts) == ".pdf":
        return False
    with files.open_text(texts) as file:
        start = [*islice(file, 10), *file.readlines(_SNIFFED_CHARACTERS)]
    lines = [line.strip() for line in start if line.strip()]
    if not lines or records_in("".join(start)) or all("\t" in line for line in lines[-3:]):
        return True
    names = re.split(r'[,;|"]', lines[0].lower())
    pieces = re.split(r"[\s,;|]+", " ".join(lines[1:] or lines)[-_SNIFFED_CHARACTERS:])
    return bool(set(names) & set(_TEXT_NAMES)) or 4 * sum(map(is_number, pieces)) >= len(pieces)


def holds_texts(path: Path) -> bool:
    """Whether a path is for counting, as opposed to counts."""
    if path.expanduser().is_dir() or files.suffix(path) == ".pdf":
        return True
    with files.reading(path):
        if matrix_format(path):
            return False
        if not _is_table(path, None):
            return True
        table = Table(path)
    found = _text_columns(table)
    ids = named_roles(table)[:1]  # of a long table of counts
    if ids and found in ([], ids) and (ids[0].repeats or _mean_length(ids[0]) < _FEWEST_WORDS):
        return False
    exported = table.aliases or len(table.header_rows) > 1
    if any(exported or each.is_called(_TEXT_NAMES) for each in found):
        return True
    # A count table may have long titles as its ids, or beside them.
    numbers = sum(is_number(cell) for each in table.columns for cell in each.sample[:1])
    return bool(found) and (numbers == 0 or (found != table.columns[:1] and numbers < 20))


def _records(texts: Any, notes: list[str]) -> Iterable[tuple[str | None, Any]]:
    """Each text with its id, which is None in a list."""
    indexed = isinstance(texts, pd.Series) and index_ids(texts) is not None
    if indexed or isinstance(texts, Mapping):
        return ((as_text(name), text) for name, text in texts.items())
    if not isinstance(texts, str | Path):
        if not isinstance(texts, Iterable):
            raise InputError(f"Texts must be a path, a DataFrame or a list, not {texts!r}.")
        return ((None, text) for text in texts)
    if (path := Path(texts).expanduser()).is_dir():
        return _folder_records(path, notes)
    if files.suffix(path) == ".pdf":
        return [(path.stem, _read_pdf(path, notes))]
    notes.append(
        f"{path.name} was read as running text. Split it by lines to make each line a document; "
        "if it is a table, name its column of texts."
    )
    return [(path.stem, files.read_text(path, notes))]


def _folder_records(folder: Path, notes: list[str]) -> Iterator[tuple[str, str]]:
    found = sorted(each.relative_to(folder) for each in folder.rglob("*") if each.is_file())
    names = [x.as_posix() for x in found if not any(part.startswith(".") for part in x.parts)]
    others = listing(name for name in names if files.suffix(name) not in _TEXT_FILES)
    if not (readable := [name for name in names if files.suffix(name) in _TEXT_FILES]):
        raise InputError(f"The folder has no .txt or .pdf files; it has {others or 'none'}.")
    if others:
        notes.append(f"Files that are neither text nor PDF were skipped: {others}.")
    recoded: dict[str, list[str]] = {}
    for name in readable:
        with files.reading(path := folder / name):
            if (kind := files.suffix(name)) == ".pdf":
                text = _read_pdf(path, notes)
            else:
                with files.open_text(path) as file:
                    recoded.setdefault(file.encoding, []).append(name)
                    text = file.read()
                if records_in(text, but=WEB_PAGE):
                    raise InputError("This holds many records. Give it in place of its folder.")
        yield as_text(name[: name.lower().rindex(kind)]), text
    for encoding, names in recoded.items():
        notes += files.encoding_notes(listing(names, 3), encoding)


def _read_pdf(path: Path, notes: list[str]) -> str:
    """The text layer, with words that were hyphenated at the end of a line made whole."""
    from pypdfium2 import PdfDocument

    with files.open_bytes(path) as file, files.parsing("a PDF"), PdfDocument(file.read()) as pdf:
        pages = [page.get_textpage().get_text_range() for page in pdf]
    blank = [number for number, text in enumerate(pages, 1) if not text.strip()]
    if 2 * len(blank) > len(pages):
        raise InputError(
            f"{len(blank)} of its {len(pages)} pages have no text, so this looks like a scan. "
            "Add a text layer with an OCR program such as ocrmypdf, or remove the file."
        )
    if blank:
        notes.append(f"Pages of {path.name} without text, perhaps scanned: {listing(blank)}.")
    return "\n".join(pages).replace("\r\n", "\n").replace("\ufffe", "")


def _refuse_cut(text: Any, line: int) -> None:
    """Excel counts UTF-16 units; the cut survives an export to any other format."""
    near = isinstance(text, str) and EXCEL_CELL_LIMIT // 2 <= len(text) <= EXCEL_CELL_LIMIT
    if near and len(text.encode("utf-16-le", "replace")) == 2 * EXCEL_CELL_LIMIT:
        raise InputError(
            f"The text in line {line} has exactly {EXCEL_CELL_LIMIT:,} characters, where Excel "
            "cuts a cell off. Export the texts without going through Excel, or give a folder "
            "of text files. If it is whole, add a space to it."
        )


def _only_text_column(table: Table) -> Column:
    found = _text_columns(table) or [each for each in table.columns if each.is_called(_TEXT_NAMES)]
    if len(found) != 1:
        choices = listing(each.name for each in found or table.columns if each.name)
        raise InputError(f"Name the column of texts: one of {choices}.", see="--text")
    name = found[0].name
    if _length(name) >= _FEWEST_WORDS and not table.export and not name.endswith("?"):
        raise InputError(
            f"Line {table.header_line} looks like a text, not a header: {name[:40]!r}. Add a "
            "header above it, or name the column.",
            see="--text",
        )
    if name.lower() != "text":
        table.note(f"The texts are those in column {name!r}.")
    return table.column(name)


def _text_columns(table: Table) -> list[Column]:
    lengths = {each: _mean_length(each) for each in table.columns[:_WIDEST] if each.name}
    known = [each for each, words in lengths.items() if each.is_called(_TEXT_NAMES) and words > 0]
    wordy = [each for each, words in lengths.items() if words >= _FEWEST_WORDS]
    return known or [each for each in wordy if each.is_called(ABSTRACTS)][:1] or wordy


def _mean_length(column: Column) -> float:
    return float(np.mean([_length(cell) for cell in column.sample if not is_blank(cell)] or [0]))


def _length(cell: object) -> int:
    if isinstance(cell, str):
        return 0 if is_number(cell) else 1 if is_date(cell) else len(cell.split(maxsplit=50))
    return len(cell) if isinstance(cell, list | tuple | np.ndarray) else 0
