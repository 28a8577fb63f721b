"""``topicbounds publish``: a copy of a result for a referee or a replication package."""

import argparse
import sys
from pathlib import Path

import topicbounds as tb
from topicbounds.cli.terminal import ProgressLine, say


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="a finished audit, run or sweep")
    add("--out", required=True, type=Path, metavar="NEW", help="the folder to write")
    add("--number-ids", action="store_true", help="replace the documents' ids by numbers")


def execute(arguments: argparse.Namespace) -> None:
    from topicbounds.store.manifest import MANIFEST, Manifest
    from topicbounds.store.stored_run import StoredRun

    progress, numbered = ProgressLine(quiet=not sys.stderr.isatty()), arguments.number_ids
    out = tb.publish(arguments.folder, arguments.out, number_ids=numbered, progress=progress)
    inputs = out if (out / "inputs.npz").exists() else next(out.glob(f"*/*/{MANIFEST}")).parent
    stored = StoredRun(inputs, Manifest.read(inputs)).disclosure
    ids = "The ids are numbers." if numbered else "To replace the ids by numbers, add --number-ids."
    print(f"Wrote and verified {out}.")
    say(f"{stored} {ids}")
