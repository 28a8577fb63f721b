"""Bibliographic records, each as a dict of its fields: RIS, Web of Science's text and BibTeX."""

import logging
import re
from typing import Any, TypeAlias

from topicbounds.core.errors import InputError

# The records, and other names of their fields.
References: TypeAlias = tuple[list[dict[str, str]], dict[str, str]]


class _Tags(dict[str, str]):
    """rispy would rename the tags, and set aside those that it does not know."""

    def __missing__(self, tag: str) -> str:
        return tag


def read_references(text: str, kind: str) -> References:
    import rispy

    if kind == "BibTeX":
        return _bibtex(text)
    parser = rispy.RisParser if kind == "RIS" else rispy.WokParser
    lists, lines = [*parser.DEFAULT_LIST_TAGS, "AB"], re.split(r"[\r\n]+", text)
    records = parser(mapping=_Tags(), list_tags=lists).parse("\n".join(filter(str.strip, lines)))
    if len(records) != sum(line.startswith(f"{parser.START_TAG} ") for line in lines):
        raise InputError("A record has no line ER to end it. The file may be truncated.")
    joined = [
        {tag: value if isinstance(value, str) else "; ".join(value) for tag, value in each.items()}
        for each in records
    ]
    return joined, {name: tag for tag, name in parser.DEFAULT_MAPPING.items()}


def _bibtex(text: str) -> References:
    import bibtexparser
    from pylatexenc.latex2text import LatexNodes2Text

    def plain(value: str) -> str:
        if "\\" not in value:
            return value.replace("{", "").replace("}", "")
        return convert(re.sub(r"(?<!\\)[%$&]", r"\\\g<0>", value))  # databases leave these bare

    convert, entries = LatexNodes2Text().latex_to_text, list[Any]()
    logging.getLogger("bibtexparser").addHandler(logging.NullHandler())
    for block in bibtexparser.parse_string(text).blocks:
        entry = getattr(block, "ignore_error_block", block)  # databases repeat keys
        if entry is None:
            raise InputError(
                f"The entry in line {(block.start_line or 0) + 1} is not closed properly. The file "
                "may be truncated; otherwise balance its braces."
            )
        entries += [entry] * hasattr(entry, "fields")
    records = [
        {"id": each.key, **{field.key.lower(): plain(str(field.value)) for field in each.fields}}
        for each in entries
    ]
    return records, {field.key: field.key.lower() for each in entries for field in each.fields}
