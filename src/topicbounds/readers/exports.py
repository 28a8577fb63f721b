"""What survey programs, social media and databases put in their exports besides the data."""

import re
from collections.abc import Sequence
from itertools import product, takewhile
from typing import NamedTuple

import regex

from topicbounds.core.errors import InputError
from topicbounds.core.metadata.parsing import is_number


class Export(NamedTuple):
    """A program's table, known by patterns for one ``column``, its ``record`` and ``heading``."""

    program: str
    column: str  # its name
    record: str  # what it holds in a record
    heading: str = "(?!)"  # what it holds in a further header row
    has_ids: bool = True
    options: bool = False  # that row has each question's options, and not each code's question


_TIMINGS = r"(Start|End|Recorded)Date|Duration \(in seconds\)"
EXPORTS = (
    Export("Qualtrics", r"(?i)response[ _]?id|v1", r"R_\w+", r"(?!R_).+"),
    Export("SurveyMonkey", r"(?i)respondent[ _]?id", r"\d[\d.,E+ ]*", "", options=True),
    Export("Web of Science", r"(?i)ut( \(unique (wos )?id\))?", r"[A-Z]+:.+"),
    Export("Scopus", "(?i)eid", r"2-s2\.0-\d+"),
    Export("PubMed", "(?i)pmid", r"\d+"),
    Export("Twitter", "id_str|tweet_id|status_id", r"x?\d+"),
    # A survey's ids are often deleted for privacy.
    Export("SurveyMonkey", ".+", ".+", "Open-Ended Response", False, options=True),
    Export("Qualtrics", _TIMINGS, r"\d.*", r"\D{4,}|\{.+", False),
    Export("Qualtrics", r"Q\d\w*", r"(?!\{.ImportId).*", r".+\n\{.ImportId.+", False),
    Export("Qualtrics", r"Q\d\w*", r"-?[\d.,]+", r".+[?\uff1f:].*", False),
)
PLAIN_ANSWERS = ("", "Response", "Open-Ended Response")  # in place of a question's option
ABSTRACTS = ("abstract", "ab", "n2")  # the column of texts, where a record has several

WEB_PAGE = "a web page"
_ONE_EACH = "as a spreadsheet with a row for each, or save each as a .txt file in one folder"
_RECORDS = {  # text files that are no tables: one of their first lines, and a remedy if unreadable
    "RIS": (r"TY  - \w+\s+\w\w  -", None),
    "Web of Science": (r"FN .+\s+VR \d|PT [A-Z]\r?\n[A-Z]{2} ", None),
    "BibTeX": (r"@\w+ ?\{[^{}\n]*,\s*[\w-]+\s*=", None),
    "a PubMed file": (r"PMID- ?\d+", "Save the records as RIS, with Zotero or EndNote"),
    "an EndNote file": (r"%0 \w.*\s+%\w ", "Export the records as RIS"),
    "a Nexis download": (r"(<.*>|\s*)1 of \d+ DOCUMENTS", f"Export the articles {_ONE_EACH}"),
    WEB_PAGE: (r"\A(?i:\s*<(!doctype html|html))", f"Export its texts {_ONE_EACH}"),
}

PLACEHOLDER = re.compile(
    r"\s*(\[ ?(deleted|removed|unavailable)( by \w+)? ?\]|#(NAME\?|VALUE!)"
    r"|\[?(no abstract( is)? (available|provided)|abstract (not |un)available)\.?\]?)\s*",
    re.IGNORECASE,
)
ENTITY = re.compile(r"&(?:amp;)*(\w{2,31}|#\d{1,7}|#[xX][\da-fA-F]{1,6});")

_ATTRIBUTE = r"""\s+[\w:-]+\s*=\s*(?:"[^"<]*"|'[^'<]*'|[^\s"'<>]+)"""
_TAG = (
    r"(?i)(?:<|&lt;)(?:(?:script|style)\b[^<]*</\w+|!--[^<>]*--|!doctype[^<>]*"
    rf"|/?[a-z][\w:-]*(?:(?:{_ATTRIBUTE})+(?: \w+)?)?\s*/?)(?:>|&gt;)"
)
_DOMAIN = r"\.(?:com?|org|net|gov|edu|ly|be|io)/"
_LINK = (
    rf"(?i)\b(?:(?:https?|ftp)://|www\.|[a-z0-9][a-z0-9.-]*{_DOMAIN})[!#-;=?-~]*"
    r"|[\w.+-]+@[\w.-]+\.[a-z]{2,}"
)
_YEAR = r"(?:19|20)\d\d\b"
_NOTICE = (
    # It opens with the sign and a year, or else at the start of a sentence.
    rf"(?:(?:Copyright:? )?© ?{_YEAR}|(?<=\A\s*|[.!?)\]\"”\n] *)(?:(?:Crown )?Copyright:? ?)?"
    rf"(?:©|(?:\([cC]\) ?|(?<=Copyright:? )){_YEAR}(?=[,.]? (?:by )?\p{{Lu}})))"
    # At the end of a text it takes the rest of the line, and elsewhere one sentence.
    r"(?:(?<!\A\s*(?:Crown )?(?:Copyright:? ?)?(?:©|\([cC]\))? ?\d*)[^\n]{0,400}\s*\Z"
    r"|[^\n]{0,120}?(?:\.(?=\s*\p{Lu}[\p{Ll} ])|Ltd(?=\p{Lu})|(?=\n)|\Z))?"
)
_SMALL_PRINT = (
    r"All [Rr]ights [Rr]eserved\.?|Published by Elsevier[^\n]{0,100}\Z"
    r"|\(PsycI\w+ Database Record[^\n]{0,80}\Z|This article is protected by copyright\."
)
# Each kind has a sign, which is a part of every match, and then its pattern. Those given as text
# are in RE2's syntax, which Arrow applies to many texts at once.
MARKUP: dict[str, tuple[str, str | regex.Pattern[str]]] = {
    "HTML tags": ("<|&lt;", _TAG),
    "links": (rf"://|(?i:www)\.|{_DOMAIN}|\w@\w", _LINK),
    "retweet marks": ("RT @", r"\bRT @\w+"),
    "copyright notices": (
        r"©|&copy;|opyright|\([cC]\)\pZ?[12]|ights\pZ[Rr]eserved|by\pZElsevier",
        regex.compile(
            rf"(?=[©&C(APT])(?:{_NOTICE.replace('©', '(?:©|&copy;)')}|{_SMALL_PRINT})"
            rf"(?:\s*(?:{_SMALL_PRINT}))*".replace(" ", r"\p{Zs}")  # which may be non-breaking
        ),
    ),
}


def find_export(top: Sequence[Sequence[str]], titles: int) -> tuple[int, Export | None, int]:
    """Where an export's header is, under at most so many titles; the export; its further rows."""
    for start, export in product(range(min(titles + 1, len(top))), EXPORTS):
        rows = top[start:]
        for at in (at for at, name in enumerate(rows[0]) if re.fullmatch(export.column, name)):
            cells, is_heading = [row[at] for row in rows[1:]], re.compile(export.heading).fullmatch
            further = len(list(takewhile(is_heading, cells[: 1 if export.options else 2])))
            further = 2 if is_heading("\n".join(cells[:2])) else further
            numbers = any(is_number(cell) for row in rows[1 : 1 + further] for cell in row)
            if not export.has_ids and (numbers or not further):
                continue
            records = [bool(re.fullmatch(export.record, x)) for x in cells[further:] if x]
            if sum(records) > 2 / 3 * len(records):
                return start, export, further
    return 0, None, 0


def records_in(text: str, *, but: str = "") -> str | None:
    """The kind of records that start with this text. Those that we cannot read are refused."""
    for kind, (start, remedy) in _RECORDS.items():
        found = kind != but and re.search(rf"(?m)^(?:{start})", text[:4096])
        if found and not re.search(r'[,;\t]"', text[: found.start()]):  # or it is in a table's cell
            if remedy:
                raise InputError(f"This is {kind}. {remedy}.")
            return kind
    return None
