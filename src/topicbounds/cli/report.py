"""``topicbounds report``: a run's page, tables and figures."""

import argparse
from dataclasses import replace
from pathlib import Path

import topicbounds as tb
from topicbounds.cli.inputs import add_table_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a finished run or audit")
    parser.add_argument(
        "--time",
        metavar="COLUMN",
        help="the metadata column along which to draw the band (default: ids that are dates, a "
        "column such as date or year, or else the documents' order)",
    )
    parser.add_argument(
        "--profile",
        type=Path,
        metavar="DIR",
        help="a finished profile of the same documents and question, to show on the same page",
    )
    add_table_options(parser.add_argument_group("a table with the column of --time").add_argument)


def execute(arguments: argparse.Namespace) -> None:
    from topicbounds.readers.files import decoding
    from topicbounds.readers.restoring import restore_columns
    from topicbounds.store.manifest import Manifest, is_audit

    result = (tb.read_audit if is_audit(arguments.folder) else tb.read_run)(arguments.folder)
    profile = tb.read_run(arguments.profile) if arguments.profile else None
    for folder in filter(None, (arguments.folder, arguments.profile)):
        Manifest.read(folder).require_unchanged(folder)
    if isinstance(result, tb.Bounds):
        with decoding(arguments.encoding):
            tables = arguments.metadata, arguments.id, arguments.join or ()
            labels = restore_columns(
                result.run.labels, *tables, needed=filter(None, [arguments.time])
            )
        result = tb.Bounds(result.run.given(replace(labels, partial=False)))  # so it is read once
    page = tb.write_report(result, time=arguments.time, profile=profile)
    print(f"Wrote {page}. Its tables and figures are in {page.with_suffix('')}.")
