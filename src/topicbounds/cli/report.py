"""``topicbounds report``: a result's page, tables and figures."""

import argparse
import re
from pathlib import Path

import topicbounds as tb
from topicbounds.cli.inputs import add_table_options
from topicbounds.core.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="a finished run or audit")
    label = "what to call a column, a term of a formula or a topic's number; may be repeated"
    add("--label", action="append", metavar="NAME=LABEL", help=label)
    excerpts = "quote the typical documents of an audit's topics (default: from the file counted)"
    add("--excerpts", nargs="?", const=True, default=False, metavar="TEXTS", help=excerpts)
    default = "ids that are dates, a column such as date or year, or else the documents' order"
    add("--time", metavar="COLUMN", help=f"along which to draw the band (default: {default})")
    profile = "a finished profile of the same documents and question, to show on the same page"
    add("--profile", type=Path, metavar="DIR", help=profile)
    add_table_options(parser.add_argument_group("a table with the column of --time").add_argument)


def execute(arguments: argparse.Namespace) -> None:
    from topicbounds.readers.files import decoding
    from topicbounds.store.manifest import Manifest, is_audit

    result = (tb.read_audit if is_audit(arguments.folder) else tb.read_run)(arguments.folder)
    profile = tb.read_run(arguments.profile) if arguments.profile else None
    for folder in filter(None, (arguments.folder, arguments.profile)):
        Manifest.read(folder).require_unchanged(folder)
    with decoding(arguments.encoding):
        page = tb.write_report(
            result,
            labels=dict(map(_label, arguments.label or ())),
            excerpts=arguments.excerpts,
            time=arguments.time,
            metadata=arguments.metadata,
            id_column=arguments.id,
            join=arguments.join or (),
            profile=profile,
        )
    print(f"Wrote {page}. Its tables and figures are in {page.with_suffix('')}.")
    if arguments.excerpts:
        print("The page now quotes your texts. A copy made by `topicbounds publish` does not.")


def _label(text: str) -> tuple[str, str]:
    """The name ends at the first = outside brackets, since a term may have one inside them."""
    if not (found := re.fullmatch(r"((?:[^=(\[]|\(.*?\)|\[.*?\])+)=(.*\S.*)", text)):
        raise InputError("Write --label as NAME=LABEL, such as pid=Party or 3=Inflation.")
    return found[1].strip(), found[2].strip()
