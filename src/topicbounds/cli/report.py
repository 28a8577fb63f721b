"""``topicbounds report``: a run's page, tables and figures."""

import argparse
from pathlib import Path

import topicbounds as tb


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a finished run")
    parser.add_argument(
        "--time",
        metavar="COLUMN",
        help="the metadata column along which to draw the band (default: ids that are dates, a "
        "column such as date or year, or else the documents' order)",
    )


def execute(arguments: argparse.Namespace) -> None:
    page = tb.write_report(tb.read_run(arguments.folder), time=arguments.time)
    print(f"Wrote {page}. Its tables and figures are in {page.with_suffix('')}.")
