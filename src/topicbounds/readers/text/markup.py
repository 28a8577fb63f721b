"""Take out of texts what their authors did not write."""

import html
from collections import Counter
from html.entities import html5
from re import Match

import pyarrow as pa
import pyarrow.compute as pc
import regex

from topicbounds.readers.exports import ENTITY, MARKUP

ENTITIES = "HTML codes"
_ANY_SIGN = "|".join(each.sign for each in MARKUP)


def without_markup(texts: pa.Array, dropped: Counter[str]) -> pa.Array:
    """One quick pass finds the texts that may have any, and the patterns see only those."""
    marked = pc.match_substring_regex(texts, _ANY_SIGN)
    if not len(some := texts.filter(marked)):
        return texts
    for name, sign, pattern in MARKUP:
        found = some.filter(signed := pc.match_substring_regex(some, sign))
        if isinstance(pattern, str):
            dropped[name] += pc.sum(pc.count_substring_regex(found, pattern), min_count=0).as_py()
            found = pc.replace_substring_regex(found, pattern, " ")
        else:
            pairs = [regex.subn(pattern, " ", text) for text in found.to_pylist()]
            dropped[name] += sum(count for _, count in pairs)
            found = pa.array([text for text, _ in pairs], texts.type)
        some = pc.replace_with_mask(some, signed, found)
    return pc.replace_with_mask(texts, marked, some)


def decoded(text: str) -> tuple[str, int]:
    """With a character for each code such as &amp;, and how many there were."""

    def character(entity: Match[str]) -> str:
        known = entity[1].startswith("#") or f"{entity[1]};" in html5
        return html.unescape(f"&{entity[1]};") if known else entity[0]

    plain, count = ENTITY.subn(character, text)
    return plain, count * (plain != text)


def markup_notes(dropped: Counter[str]) -> list[str]:
    names = (*(each.name for each in MARKUP), ENTITIES)
    found = [f"{n:,} {name[: -1 if n == 1 else None]}" for name in names if (n := dropped[name])]
    note = f"Not counted as words: {', '.join(found)}. To keep them, use --keep-markup."
    return [note] * bool(found)
