"""Counting texts as the flags say, and ``count``, which writes the table that results."""

import argparse
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

import topicbounds as tb
from topicbounds.cli.flags import PREPARATION_OPTIONS, given, refuse, table_options
from topicbounds.cli.terminal import tell
from topicbounds.core.errors import InputError, listing
from topicbounds.core.output import creating, escape, require_new, write_csv, write_rows
from topicbounds.readers.files import decoding, existing
from topicbounds.readers.texts import CountedTexts
from topicbounds.readers.vocabulary import words_of

MOST_WIDE_CELLS = 500_000_000  # a gigabyte of mostly zeros


def count(arguments: argparse.Namespace) -> None:
    out = arguments.out
    if out.suffix.lower() != ".csv":
        raise InputError(f"The counts are written as CSV, so --out must end in .csv, unlike {out}.")
    paths = [out, out.with_suffix(".settings.json"), out.with_suffix(".metadata.csv")]
    require_new(*paths, see="--out")
    corpus = read_texts(arguments)
    with creating(*paths) as (counts, settings, metadata):
        _write_counts(corpus, counts, arguments.long)
        corpus.preparation.save(settings)
        frame = corpus.metadata.copy()
        if frame.columns.empty or tuple(frame.iloc[:, 0].astype(str)) != corpus.documents:
            frame.insert(0, _id_name(frame.columns), list(corpus.documents))
        if frame.shape[1] > 1:
            write_csv(frame, metadata)
    written = [path for path in paths if path.exists()]
    print("\n".join(_summary(corpus)))
    print(f"Wrote {', '.join(map(str, written))}")
    tell("Note", corpus.notes)


def _write_counts(corpus: CountedTexts, path: Path, long: bool) -> None:
    counts, width = corpus.counts, len(corpus.terms)
    if not long and len(corpus.documents) * width > MOST_WIDE_CELLS:
        raise InputError(
            f"A table of {len(corpus.documents):,} documents and {width:,} terms would take over "
            "a gigabyte. Add --long, or limit the vocabulary with --min-documents or --max-terms."
        )
    terms = [escape(term) for term in corpus.terms]

    def rows() -> Iterator[list[object]]:
        for at, name in enumerate(map(escape, corpus.documents)):
            part = slice(*counts.indptr[at : at + 2])
            pairs = zip(counts.indices[part].tolist(), counts.data[part].tolist(), strict=True)
            if long:
                yield from ([name, terms[column], count] for column, count in pairs)
                continue
            row = [name, *["0"] * width]
            for column, count in pairs:
                row[column + 1] = count
            yield row

    header = ["document", "term", "count"] if long else [_id_name(corpus.terms), *corpus.terms]
    write_rows(header, rows(), path)


def _id_name(taken: Container[str]) -> str:
    name = "id"
    while name in taken:
        name = f"doc_{name}"
    return name


def _summary(corpus: CountedTexts) -> Iterator[str]:
    totals, lengths = corpus.counts.sum(axis=0), sorted(corpus.lengths)
    yield (
        f"Kept {len(lengths):,} documents, {len(totals):,} terms and {totals.sum():,} tokens "
        f"({lengths[0]:,} to {lengths[-1]:,} a document, median {lengths[len(lengths) // 2]:,})."
    )
    top = (-totals).argsort(kind="stable")[:12]
    yield "Most frequent: " + ", ".join(corpus.terms[at] for at in top)
    if phrases := corpus.preparation.phrases:
        yield f"Joined {len(phrases):,} phrases, such as " + ", ".join(map("_".join, phrases[:4]))
    if corpus.dropped_tokens:
        yield "Dropped tokens:"
        yield from (f"{count:>14,}  {reason}" for reason, count in corpus.dropped_tokens.items())
    if corpus.labels.dropped:
        yield f"Documents left out for having no counted words: {listing(corpus.labels.dropped)}"


def read_texts(arguments: argparse.Namespace, model: Any = None) -> CountedTexts:
    """They are counted as those of the ``model`` were, unless options say otherwise."""
    pairs = [each.split("=", 1) for each in arguments.select or ()]
    if any(len(pair) != 2 for pair in pairs) or len(dict(pairs)) < len(pairs):
        raise InputError("Write --select as COLUMN=VALUE, at most once for each column.")
    with decoding(arguments.encoding):
        preparation = _preparation(arguments, model)
    rows = {"select": dict(pairs), "merge": arguments.merge or (), "split": arguments.split}
    options = table_options(arguments) | rows
    return tb.count_texts(Path(arguments.input), preparation, text_column=arguments.text, **options)


def _preparation(arguments: argparse.Namespace, model: Any) -> Any:
    """A ``Preparation``, or the model itself where its own will do."""
    if arguments.settings is not None:
        refuse([*PREPARATION_OPTIONS, "vocabulary"], arguments, "saved --settings")
        return tb.Preparation.load(existing(arguments.settings))
    options = given(arguments, *PREPARATION_OPTIONS, "vocabulary")
    for name in options.keys() & {"stop_words", "exclude", "vocabulary"}:
        words = [] if options[name] == "none" else words_of(options[name], [])
        if name != "vocabulary":  # such lists are often typed several to a line
            words = " ".join(words).replace(",", " ").split()
        options[name] = tuple(filter(None, words))
    covered = model and set(model.terms) <= set(options.get("vocabulary", model.terms))
    if model and covered and options.keys() <= {"vocabulary"}:
        return model
    stem = not options.pop("no_stem", False)
    return tb.Preparation(stem=stem, **options)
