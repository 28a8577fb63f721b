"""The works that a methods paragraph cites, from references.bib."""

import re
from functools import lru_cache
from importlib.resources import files
from typing import NamedTuple

import bibtexparser

from topicbounds.results.wording import joined


class Work(NamedTuple):
    key: str
    entry: str  # as BibTeX
    text: str  # for a list of references


@lru_cache(1)
def cited(paragraph: str) -> list[Work]:
    """Those whose first author is named with the year."""
    works = []
    source = files(__package__).joinpath("references.bib").read_text("utf-8")
    for entry in bibtexparser.parse_string(source).entries:
        own = {each.key: re.sub(r"[{}]", "", each.value) for each in entry.fields}
        surname = own["author"].partition(",")[0]
        if re.search(rf"\b{surname}\b[^();\d]{{0,50}}[( ]{own['year']}\b", paragraph):
            place = next(own[x] for x in ("journal", "booktitle", "publisher", "note") if x in own)
            place += f" {own['volume']}" if "volume" in own else ""
            place += f", {own['pages'].replace('--', '-')}" if "pages" in own else ""
            authors = [" ".join(x.split(", ")[::-1]) for x in own["author"].split(" and ")]
            text = f"{joined(authors)} ({own['year']}). {own['title']}. {place}."
            works.append(Work(entry.key, entry.raw or "", text))
    return works
