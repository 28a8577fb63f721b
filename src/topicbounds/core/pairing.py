"""The one rule by which the documents, terms and topics of two inputs are paired.

Labels win over position. Numbers in labels count as labels, whether they start from 0 or from 1.
Position is used only where one side has no labels to compare, and a note says so. Where two
pairings are possible, the input is refused.
"""

import re
from collections.abc import Collection, Sequence
from itertools import product
from typing import NamedTuple

from topicbounds.core.errors import InputError, listing
from topicbounds.core.metadata.parsing import date_readings, from_serial

_NUMBERED = re.compile(r"[VX]?(?:0|[1-9]\d{0,17})")  # R makes V1 or X1 of a nameless column


def is_row_number_name(name: object) -> bool:
    """Whether this is what R, stm or pandas calls a column of row numbers."""
    return name in (None, "", "docnum", "X", "...1", "Unnamed: 0")


def is_id_name(name: object) -> bool:
    """Whether a column's name says that it holds ids."""
    return re.fullmatch(r"(.*[_ .])?id|doc(ument)?(id)?", str(name), re.IGNORECASE) is not None


def numbering(names: Sequence[str]) -> list[int] | None:
    """Each name's place from 0, if the names only count from 0 or from 1, in any order."""
    if not all(map(_NUMBERED.fullmatch, names)):
        return None
    return _places([int(name.lstrip("VX")) for name in names])


def is_numbering(names: Sequence[str]) -> bool:
    """Whether the names only count from 0 or from 1, in order."""
    return numbering(names) == list(range(len(names)))


def counts_from_zero(names: Sequence[str]) -> bool:
    """Whether these are the row numbers that we give to documents without ids."""
    return names[0] == "0" and is_numbering(names)


def is_shuffled(names: Sequence[str]) -> bool:
    """Whether the names only count from 0 or from 1, but out of order."""
    return numbering(names) is not None and not is_numbering(names)


def find_ids(wanted: Sequence[str], ids: Sequence[str]) -> list[int]:
    """Where each wanted id is among ``ids``, or -1.

    Another spelling (18-Aug-87 for 1987-08-18, 7 for 007 or 7.0, a.txt or texts/a.txt for a) is
    accepted only if it keeps the ids on each side distinct and no rival reading finds as many.
    """
    exact = _positions(wanted, ids)
    if -1 not in exact:
        return exact
    left, right = _spellings(wanted), _spellings(ids)
    # A folder is dropped from one side only: 2019/a is not 2020/a.
    pairs = [
        *product(left, right),
        *product(_without_folders(wanted), right),
        *product(left, _without_folders(ids)),
    ]
    others = {tuple(_positions(*pair)) for pair in pairs}
    fewest = min((each.count(-1) for each in others), default=len(wanted))
    best = [each for each in others if each.count(-1) == fewest]
    return list(best[0]) if len(best) == 1 and fewest < exact.count(-1) else exact


def share_found(wanted: Sequence[str], ids: Sequence[str]) -> float:
    """The fraction of the wanted ids that are among ``ids``, in any spelling."""
    return 1 - find_ids(wanted, ids).count(-1) / len(wanted)


class TermPairing(NamedTuple):
    columns: list[int]  # for each of the model's terms, its column in the counts
    names: tuple[str, ...]  # in the model's order
    notes: tuple[str, ...] = ()


def pair_terms(counted: Sequence[str], used: Collection[str], fitted: Sequence[str]) -> TermPairing:
    """Pair a model's terms with those of counts, of which ``used`` occur in some document."""
    columns = _positions(fitted, counted)
    unknown = sorted(set(used) - set(fitted))
    if -1 not in columns and not unknown:
        return TermPairing(columns, tuple(fitted))
    own, theirs = numbering(counted), numbering(fitted)
    if own is None and theirs is None:
        absent = [term for term, column in zip(fitted, columns, strict=True) if column < 0]
        raise InputError(
            f"The terms differ. Only in the counts: {listing(unknown, 4) or 'none'}. Only in the "
            f"model: {listing(absent, 4) or 'none'}. Give the counts that it was fitted to."
        )
    if len(counted) != len(fitted):
        raise InputError(
            f"The model has {len(fitted):,} terms and the counts {len(counted):,}. Give the "
            "counts that it was fitted to, a row a document."
        )
    by_number = _ranking(own or range(len(counted)))
    columns = [by_number[place] for place in theirs or range(len(fitted))]
    unnamed = theirs is not None and (own is None or "0" in fitted)
    names = tuple(counted[at] for at in columns) if unnamed else tuple(fitted)
    note = "The model's terms were matched to the counts by position."
    return TermPairing(columns, names, () if own and theirs else (note,))


class TopicPairing(NamedTuple):
    columns: list[int]  # of the shares, in the model's order
    rows: list[int]  # of the topics, likewise
    notes: tuple[str, ...] = ()


def pair_topics(
    columns: Sequence[str] | None, rows: Sequence[str] | None, n_topics: int
) -> TopicPairing:
    """Pair the columns of shares with the rows of topics. None stands for no labels."""
    given = list(range(n_topics))
    left, right = (given if each is None else _numbers_in(each) for each in (columns, rows))
    from_zero = rows is not None and "0" in rows and numbering(rows)  # then share(0) is '0'
    if columns and rows and not from_zero and (order := _by_name(columns, rows)):
        return TopicPairing(given, order, _counting_notes(columns, left))
    by_position = ("The shares' columns were paired with the topics by position.",)
    if left and right and (set(left) == set(right) or (_places(left) and _places(right))):
        if _ranking(left) != _ranking(right) or (from_zero and right != given):
            note = "The topics were paired, and put in order, by the numbers in their labels."
            return TopicPairing(_ranking(left), _ranking(right), (note,))
        notes = _counting_notes(columns, left) if columns and rows else by_position
        return TopicPairing(given, given, notes)
    shuffled = any(each and _places(each) and each != sorted(each) for each in (left, right))
    shared = _positions(columns or (), rows or ())
    if shuffled or any(row not in (-1, at) for at, row in enumerate(shared)):
        raise InputError(
            f"The shares call the topics {listing(columns or given, 4)}, and the other table "
            f"{listing(rows or given, 4)}, so they cannot be paired. Name them alike in both."
        )
    return TopicPairing(given, given, by_position)


def _by_name(columns: Sequence[str], rows: Sequence[str]) -> list[int] | None:
    """R turns the spaces of a column's name into full stops, so those may differ."""
    folded = ([re.sub(r"[\W_]+", " ", name).casefold() for name in x] for x in (columns, rows))
    for order in (_positions(columns, rows), _positions(*folded)):
        if sorted(order) == list(range(len(rows))):
            return order
    return None


def _counting_notes(columns: Sequence[str], numbers: list[int] | None) -> tuple[str, ...]:
    if numbers is None or numbers == sorted(numbers):
        return ()
    return (f"Topics are numbered from 0 in the shares' own order: {listing(columns, 4)}.",)


def _numbers_in(labels: Sequence[str]) -> list[int] | None:
    """The number in each of Topic2, V1 or 0_oil, if every label has its own."""
    numbers = [int(found[0]) for each in labels if (found := re.search(r"\d{1,9}", each))]
    return numbers if len(set(numbers)) == len(labels) else None


def _places(numbers: list[int]) -> list[int] | None:
    first = min(numbers, default=0)
    whole = first in (0, 1) and sorted(numbers) == list(range(first, first + len(numbers)))
    return [number - first for number in numbers] if whole else None


def _ranking(numbers: Sequence[int]) -> list[int]:
    return sorted(range(len(numbers)), key=numbers.__getitem__)


def _positions(wanted: Sequence[str], ids: Sequence[str]) -> list[int]:
    rows = {each: row for row, each in enumerate(ids)}
    return [rows.get(each, -1) for each in wanted]


def _spellings(ids: Sequence[str]) -> list[list[str]]:
    plain = list(map(_plain, ids))
    dated = [row for row, each in enumerate(ids) if re.search(r"\d\D+\d", each)]
    spellings = [plain, [from_serial(each) for each in plain]]
    for reading in date_readings([ids[row] for row in dated]):
        dates = dict(zip(dated, reading, strict=True))
        spellings.append([dates.get(row, each) for row, each in enumerate(plain)])
    return [each for each in spellings if len(set(each)) == len(set(ids))]


def _plain(name: str) -> str:
    stem = re.sub(r"\.(txt|text|md|pdf)$", "", name.casefold().replace("\\", "/"))
    if re.fullmatch(r"\d(\.\d{1,8})?e\+\d\d", stem) and float(stem).is_integer():
        return str(int(float(stem)))  # R writes 100000 as 1e+05
    return re.sub(r"^0*(\d+)(?:[.,]0{1,2})?$", r"\1", stem)


def _without_folders(ids: Sequence[str]) -> list[list[str]]:
    names = [re.sub(r".*[/\\]", "", each) if re.search("[A-Za-z]", each) else each for each in ids]
    return _spellings(names) if names != list(ids) and len(set(names)) == len(set(ids)) else []
