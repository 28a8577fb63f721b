"""Draw documents at random, for a person to code in a spreadsheet."""

import hashlib
from pathlib import Path

from topicbounds.core.errors import InputError, require_count
from topicbounds.core.labels import Labels
from topicbounds.readers.codes import add_batch, listed_in
from topicbounds.readers.texts import texts_of
from topicbounds.store.sources import locate_texts


def draw_to_code(
    labels: Labels, count: int, out: Path, texts: Path | None
) -> tuple[int, int, bool]:
    """Add a batch to ``out``. Return its size, that of the earlier ones, and whether it has texts.

    The order depends on the ids alone, so that every fit of a corpus draws the same documents, and
    the top of the file is a random sample however far the coding has got.
    """
    require_count("The number of documents to code", count)
    if out.suffix.lower() != ".csv" and not out.exists():
        raise InputError(f"The documents are written as CSV. Name the file {out.stem}.csv.")
    earlier = listed_in(out, labels) if out.exists() else set()
    left = (each for each in labels.documents if each not in earlier)
    drawn = sorted(left, key=lambda x: hashlib.sha256(x.encode(errors="replace")).digest())[:count]
    found = _texts(labels, drawn, texts)
    add_batch(out, found)
    return len(drawn), len(earlier), any(found.values())


def _texts(labels: Labels, drawn: list[str], given: Path | None) -> dict[str, str]:
    source = labels.text_source
    if not (source and source.name):  # the model was fitted to counts, or to texts in memory
        options = source.options if source else {}
        return texts_of(given, drawn, **options) if given else dict.fromkeys(drawn, "")
    try:
        place = locate_texts(labels, given)
    except InputError as error:
        raise InputError(f"{error} Say where the file is, as it was.", see="--texts") from None
    return texts_of(place.path, drawn, **place.options)
