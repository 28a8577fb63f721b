"""What a result may store of its inputs: the columns in use, and no text or path."""

import ast
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import pandas as pd

from topicbounds.core.labels import Labels

_FEWEST_WORDS = 4  # of running text
# As ``repr`` writes a string. The apostrophe of "a document's" opens none.
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)"""
# Notes of format 1 name a file as it was typed: at their start, or after one of these words.
_FOLDERS = (
    r"(?:^|(?<= of )|(?<= in )|(?<=: )|(?<=^Of )|(?<=^In ))"
    r"(?:[^\s\\/'\"]*|(?:(?! of | in |: |^Of |^In )[^\\/'\"])*)[\\/]"
    r"(?:(?:(?!(?<!\w)['\"]|\. )[^\\/])*[\\/])*"
)


def public_labels(labels: Labels, columns: Collection[str]) -> tuple[Labels, dict[str, str]]:
    """The labels with only these columns, and what each note that says too much becomes."""
    frame = labels.metadata
    kept = [x for x in frame.columns if str(x) in columns and not _holds_texts(frame[x])]
    unused = [str(name) for name in frame.columns if name not in kept]
    known = {*labels.documents, *labels.dropped, *map(str, frame.columns)}

    def public(note: str) -> str:
        if any(f"column {name!r}" in note for name in unused):  # it may quote their cells
            return ""
        note = re.sub(f"({_QUOTED})|{_FOLDERS}", lambda found: found[1] or "", note)
        return requoted(
            note, lambda x: x if x in known or len(x.split()) < _FEWEST_WORDS else "..."
        )

    reworded = {note: new for note in labels.notes if (new := public(note)) != note}
    return replace(
        labels,
        metadata=frame[kept],
        notes=reworded_notes(labels.notes, reworded),
        joined_on={name: keys for name, keys in labels.joined_on.items() if name not in unused},
        partial=labels.partial or bool(unused),
    ), reworded


def reworded_notes(notes: Collection[str], reworded: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(filter(None, (reworded.get(note, note) for note in notes)))


def requoted(text: str, change: Callable[[str], str]) -> str:
    """The text with ``change`` made to each quoted string, other than a filter."""

    def changed(found: re.Match[str]) -> str:
        try:
            value = ast.literal_eval(found[0])
        except (SyntaxError, ValueError):
            return found[0]
        if text[: found.start()].endswith("filter ") or (new := change(value)) == value:
            return found[0]
        return repr(new)

    return re.sub(_QUOTED, changed, text)


def _holds_texts(values: pd.Series) -> bool:
    """As when a filter looks into them. The labels of categories can be long too, but repeat."""
    cells = [each for each in values if isinstance(each, str)]
    words = sum(len(each.split(maxsplit=50)) for each in cells)
    return 2 * len(set(cells)) > len(cells) > 0 and words >= _FEWEST_WORDS * len(cells)
