"""From the raw FOMC transcripts to counts, compared with those of Ke, Montiel Olea and Nesbit.

Run it with ``python -m replication.transcripts FOLDER``, where FOLDER holds ``transcripts/``,
``originals/separation_rules.xlsx`` and the authors' two count tables.
"""

import argparse
import json
import lzma
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pypdfium2
from nltk.stem import PorterStemmer

import topicbounds as tb

# The authors' section limits count the pieces between these marks.
SPEAKER = re.compile(r"\n(?:MR.|MS.|CHAIRMAN|VICE CHAIRMAN) ")
SECTIONS = (1, 2)
# The paper says 150 bigrams, but the authors' own tokens hold about 350 frequent ones.
BIGRAMS, TRIGRAMS = (150, 350), 50
# The paper does not list its stop words. The authors' terms include five of ours, and their counts
# of four verbs are far too low to include the plain form ("seeing" counts as see, "see" does not).
ALSO_KEPT = {"although", "cannot", "though", "toward", "yet"}
ALSO_DROPPED = {"get", "make", "say", "says", "see"}


def read_transcripts(folder: Path) -> dict[str, str]:
    """Each meeting's text by ISO date, from its PDF where there is one."""
    with lzma.open(folder / "transcripts/transcripts.jsonl.xz", "rt", encoding="utf-8") as file:
        texts = {record["meeting"]: record["text"] for record in map(json.loads, file)}
    for path in sorted(folder.glob("transcripts/pdf/FOMC*.pdf")):
        texts[pd.Timestamp(path.name[4:12]).date().isoformat()] = read_pdf(path)
    return texts


def read_pdf(path: Path) -> str:
    with pypdfium2.PdfDocument(path) as pdf:
        text = "\n".join(page.get_textpage().get_text_range() for page in pdf)
    return text.replace("\r\n", "\n").replace("\ufffe", "")  # PDFium's mark for a line-end hyphen


def section_turns(texts: dict[str, str], rules: Path) -> Iterator[tuple[str, int, list[str]]]:
    """Meeting, section and words for every turn within the authors' limits."""
    limits = pd.read_excel(rules, index_col=0)
    for meeting, text in sorted(texts.items()):
        month = int(meeting[:7].replace("-", ""))
        if month not in limits.index:
            continue
        turns = SPEAKER.split(text)
        for section in SECTIONS:
            start, end = (limits.loc[month, f"FOMC{section}_{side}"] for side in ("start", "end"))
            for turn in turns[int(start) : None if end == "end" else int(end)]:
                yield meeting, section, spoken_words(turn)


def spoken_words(turn: str) -> list[str]:
    """What was said, without the speaker's name."""
    speech = turn.partition(".")[2].lower().replace("\u2019", "'")
    words = re.findall(r"[a-z]+(?:'[a-z]+)?", speech)
    return [word.removesuffix("'s") for word in words]


def stemmed(turns: Sequence[list[str]]) -> list[list[str]]:
    """Each turn's stems, without stop words and single letters."""
    vocabulary = " ".join(sorted({word for turn in turns for word in turn}))
    content = set(tb.count_texts([vocabulary], tb.Preparation(stem=False)).terms)
    stemmer = PorterStemmer()  # NLTK's variant; Snowball's "porter" gives other stems
    stems = {word: stemmer.stem(word) for word in (content | ALSO_KEPT) - ALSO_DROPPED}
    return [[stems[word] for word in turn if word in stems] for turn in turns]


def count_sections(turns: pd.DataFrame, bigrams: int) -> tb.Corpus:
    """A document for each meeting and section, with phrases chosen over both sections."""
    settings = tb.Preparation(bigrams=bigrams, trigrams=TRIGRAMS)
    return tb.count_texts(turns, settings, text_column="tokens", merge=["meeting", "section"])


def compare(ours: tb.Corpus, folder: Path, section: int) -> dict[str, float]:
    """Agreement over every cell of the authors' table, for the meetings that both have."""
    theirs = pd.read_csv(folder / f"fomc{section}_counts.csv", index_col=0)
    rows = np.flatnonzero(ours.metadata["section"] == section)
    table = pd.DataFrame(
        ours.counts[rows].toarray(), ours.metadata["meeting"].iloc[rows], ours.terms
    )
    theirs = theirs.loc[theirs.index.intersection(table.index)]
    table = table.reindex(index=theirs.index, columns=theirs.columns, fill_value=0)
    return {
        "section": section,
        "meetings": len(theirs),
        "correlation": np.corrcoef(table.to_numpy().ravel(), theirs.to_numpy().ravel())[0, 1],
        "median by meeting": table.corrwith(theirs, axis=1).median(),
        "terms found": int((table.sum() > 0).sum()),
        "terms": theirs.shape[1],
    }


def replicate(folder: Path, choices: tuple[int, ...] = BIGRAMS) -> list[dict[str, float]]:
    rows = section_turns(read_transcripts(folder), folder / "originals/separation_rules.xlsx")
    turns = pd.DataFrame(rows, columns=["meeting", "section", "tokens"])
    turns["tokens"] = stemmed(list(turns["tokens"]))
    counted = {bigrams: count_sections(turns, bigrams) for bigrams in choices}
    return [
        {"bigrams": bigrams, **compare(ours, folder, section)}
        for bigrams, ours in counted.items()
        for section in SECTIONS
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    print(pd.DataFrame(replicate(parser.parse_args().folder)).to_string(index=False))
