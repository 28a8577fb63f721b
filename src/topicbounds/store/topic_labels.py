"""``labels.csv``: the user's labels for a model's topics, which they may edit in a spreadsheet."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from topicbounds.core.errors import InputError, listing
from topicbounds.core.metadata.parsing import as_text, is_number
from topicbounds.core.model import Factorization
from topicbounds.core.output import escape, unescape
from topicbounds.store.files import write_text
from topicbounds.store.inputs import INPUTS
from topicbounds.store.manifest import MANIFEST, Manifest

LABELS = "labels.csv"
MODEL = "model.npz"
_WORDS = 6  # beside each label, so that the user and we can tell which topic it is for


def labels_file(model: Path) -> Path:
    """Where the labels of a folder or of a model file are kept."""
    if model.is_dir():
        return model / LABELS
    folder = folder_of(model)
    return folder / LABELS if folder else model.with_suffix(f".{LABELS}")


def folder_of(model: Path) -> Path | None:
    """The folder that wrote this model file. A run writes none, so one beside it is the user's."""
    folder = model.parent
    if model.name != MODEL or not all((folder / x).is_file() for x in (MANIFEST, INPUTS)):
        return None
    return None if Manifest.read(folder).request.is_run else folder


def read_topic_names(
    path: Path, n_topics: int, model: Factorization | None = None
) -> dict[int, str]:
    """Each labelled topic's label. Given the ``model``, another model's labels are refused."""
    if not path.exists():
        return {}
    table = _read(path, n_topics)
    names = {number: label for number, label in table["label"].items() if label}
    _require_usable(names, f"{path}: ")
    if model is not None and "words" in table and names:
        tops = model.top_words(2 * _WORDS)
        for number in names:
            words = set(filter(None, table["words"][number].split(", ")))
            numbered = all(map(is_number, [*words])) or all(map(is_number, tops[number]))
            if not numbered and 2 * len(words & {*tops[number]}) < len(words):
                raise InputError(
                    f"{path} gives topic {number} the words {table['words'][number]!r}, but it has "
                    f"{', '.join(tops[number][:_WORDS])!r}. If these labels are for another model, "
                    "move the file away; otherwise delete its column 'words'."
                )
    return names


def save_topic_names(path: Path, model: Factorization, changes: Mapping[int, str]) -> None:
    """Make the file if it is missing, and change these labels. Its other cells are kept."""
    n_topics = len(model.topics)
    if wrong := [number for number in changes if not 0 <= number < n_topics]:
        raise InputError(f"There is no topic {wrong[0]}: they run from 0 to {n_topics - 1}.")
    if path.exists() and not changes:
        return
    names = {**model.labels.topic_names, **changes}
    _require_usable({number: label for number, label in names.items() if label})
    words = [", ".join(each) for each in model.top_words(_WORDS)]
    table = _read(path, n_topics) if path.exists() else pd.DataFrame({"label": "", "words": words})
    table = table.reindex(range(n_topics), fill_value="")
    table["label"] = [names.get(number, "") for number in table.index]
    # The byte order mark makes Excel read accents, and save them as UTF-8.
    write_text(path, "\ufeff" + table.map(escape).to_csv(index_label="topic"))


def _read(path: Path, n_topics: int) -> pd.DataFrame:
    """Indexed by the topics' numbers."""
    remedy = "Save it as CSV in UTF-8, with the columns 'topic' and 'label'."
    try:
        table = pd.read_csv(
            path, sep=None, engine="python", encoding="utf-8-sig", dtype=str, na_filter=False
        )
    except Exception as error:  # the parser and its sniffer raise several kinds
        raise InputError(f"{path} cannot be read ({error}). {remedy}") from None
    if not isinstance(table.index, pd.RangeIndex):
        raise InputError(f"{path} has a row with too many cells. Put quotes around a comma.")
    table = table.fillna("").map(lambda cell: unescape(as_text(cell)))
    own = {name: key for name in table if (key := name.strip().lower()) in ("topic", "label")}
    table = table[(table != "").any(axis=1)].rename(columns=own)
    if sorted(own.values()) != ["label", "topic"]:
        raise InputError(f"{path} has the columns {listing(table.columns)}. {remedy}")
    known = {str(number): number for number in range(n_topics)}
    if wrong := list(table["topic"][~table["topic"].isin(known) | table["topic"].duplicated()]):
        raise InputError(
            f"{path}: The column 'topic' has {listing(wrong)}. It must number the topics from 0 "
            f"to {n_topics - 1}, each at most once."
        )
    return table.set_index(table["topic"].map(known)).drop(columns="topic")


def _require_usable(names: Mapping[int, str], place: str = "") -> None:
    owners: dict[str, int] = {}
    for number, label in names.items():
        if is_number(label):
            raise InputError(f"{place}The label {label!r} could be a topic's number. Use a word.")
        if (first := owners.setdefault(label, number)) != number:
            raise InputError(
                f"{place}Topics {first} and {number} are both labelled {label!r}. Give each its "
                "own label; a formula can add their shares."
            )
