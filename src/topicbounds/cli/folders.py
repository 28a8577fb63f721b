"""The commands that take a finished folder: ``report``, ``verify``, ``publish`` and ``witness``."""

import argparse
import re
import sys

import topicbounds as tb
from topicbounds.cli.flags import given, table_options
from topicbounds.cli.terminal import ProgressLine, say
from topicbounds.core.errors import InputError
from topicbounds.core.output import unescape
from topicbounds.readers.files import decoding
from topicbounds.store.manifest import MANIFEST, Manifest, is_audit
from topicbounds.store.stored_run import StoredRun


def report(arguments: argparse.Namespace) -> None:
    result = (tb.read_audit if is_audit(arguments.folder) else tb.read_run)(arguments.folder)
    profile = tb.read_run(arguments.profile) if arguments.profile else None
    for folder in filter(None, (arguments.folder, arguments.profile)):
        Manifest.read(folder).require_unchanged(folder)
    options = table_options(arguments) | given(arguments, "excerpts", "time")
    with decoding(options.pop("encoding")):
        labels = dict(map(_label, arguments.label or ()))
        page = tb.write_report(result, labels=labels, profile=profile, **options)
    print(f"Wrote {page}. Its tables and figures are in {page.with_suffix('')}.")
    if arguments.excerpts:
        print("The page now quotes your texts. A copy made by `topicbounds publish` does not.")


def _label(text: str) -> tuple[str, str]:
    """The name ends at the first = outside brackets, since a term may have one inside them."""
    if not (found := re.fullmatch(r"((?:[^=(\[]|\(.*?\)|\[.*?\])+)=(.*\S.*)", text)):
        raise InputError("Write --label as NAME=LABEL, such as pid=Party or 3=Inflation.")
    return found[1].strip(), found[2].strip()


def verify(arguments: argparse.Namespace) -> int:
    outcome = tb.verify(arguments.folder, progress=ProgressLine(quiet=not sys.stderr.isatty()))
    print(outcome)
    return 0 if outcome else 1


def publish(arguments: argparse.Namespace) -> None:
    progress, numbered = ProgressLine(quiet=not sys.stderr.isatty()), arguments.number_ids
    out = tb.publish(arguments.folder, arguments.out, number_ids=numbered, progress=progress)
    inputs = out if (out / "inputs.npz").exists() else next(out.glob(f"*/*/{MANIFEST}")).parent
    stored = StoredRun(inputs, Manifest.read(inputs)).disclosure
    ids = "The ids are numbers." if numbered else "To replace the ids by numbers, add --number-ids."
    print(f"Wrote and verified {out}.")
    say(f"{stored} {ids}")


def witness(arguments: argparse.Namespace) -> None:
    result, item = tb.read_run(arguments.folder), unescape(arguments.item)
    statistic = arguments.statistic + ("" if arguments.topic is None else f"[{arguments.topic}]")
    by_likelihood = result.run.request.by_likelihood
    draw = result.draw_for(statistic, item, arguments.end, arguments.draw)
    result.witness(statistic, item, arguments.end, draw).save(arguments.out)
    values = result.by_draw(statistic, item)
    place = f"witness {draw}" if by_likelihood else f"the {arguments.end} end at draw {draw}"
    value = values["value" if by_likelihood else arguments.end][draw]
    print(f"Wrote {arguments.out}: {place}, where {statistic} {item} is {value:.8g}.")
    if not by_likelihood and (count := values[arguments.end].count()) > 1:
        print(f"The end in ranges.csv is the mean over {count} draws, each with its witness.")
