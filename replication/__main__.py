"""Make Tables 1 to 4 and Figures 1 to 8 of Ke, Montiel Olea and Nesbit (2021)."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import topicbounds as tb
from replication import figures, fomc, tables, transcripts
from replication.runs import AUTHORS, MODES, Run, Section, Sizes

OUTPUTS = ("tables.md", "tables.csv", "transcripts.csv", "figures", "originals")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    sizes = MODES[arguments.mode]
    if arguments.draws:
        sizes = replace(sizes, draws=arguments.draws, converged_draws=arguments.draws)
    if arguments.restarts:
        sizes = replace(sizes, restarts=arguments.restarts, converged_restarts=arguments.restarts)
    try:
        print(replicate(arguments.data, arguments.out, sizes, arguments.workers))
    except (tb.InputError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        _say("Stopped. The same command continues from here.")
        return 130
    return 0


def replicate(data: Path | None, out: Path, sizes: Sizes, workers: int | None) -> str:
    """Write everything into ``out``, and return the tables."""
    corpora = fomc.read_sections(data) if data else None
    _claim(out)
    if corpora is None:
        fomc.fetch(out)
        corpora = fomc.read_sections(out)
    runs = []
    for number, corpus in corpora.items():
        section = Section(number, corpus, sizes, out / "runs", workers)
        _say(f"Working on FOMC{number}.")
        for run in section.runs():
            _say(f"Table {run.table}: finished {run.source} ({run.size}).")
            runs.append(run)
    table = tables.collect(runs)
    table.to_csv(out / "tables.csv", index=False)
    text = tables.markdown(table, runs)
    (out / "tables.md").write_text(text, encoding="utf-8")
    (out / "figures").mkdir(exist_ok=True)
    for number, figure in _figures(corpora, runs):
        figure.savefig(out / "figures" / f"figure{number}.png", dpi=150)
    if data and (data / "transcripts").is_dir():
        _say("Counting the raw transcripts.")
        pd.DataFrame(transcripts.replicate(data)).to_csv(out / "transcripts.csv", index=False)
    else:
        _say("The counts were not rebuilt from text: that needs transcripts/ in the --data folder.")
    _say(f"The tables and figures are in {out}.")
    return text


def _figures(corpora: dict[int, tb.Corpus], runs: Sequence[Run]) -> Iterator[tuple[int, Figure]]:
    for number, topics in figures.EXAMPLES.items():
        yield number, figures.simplex(topics)
    authors = {run.table: run for run in runs if run.source == AUTHORS}
    for section, corpus in corpora.items():
        yield section + 2, figures.word_cloud(corpus, section)
        for run in (authors[section], authors[section + 2]):
            title = f"{tables.TITLES[run.table]}: {run.source}, {run.size}"
            yield run.table + 4, figures.band(run.result, authors[section].result, title)


def _claim(out: Path) -> None:
    """Only an earlier replication's outputs may be replaced. Its folder has ``runs/``."""
    present = [name for name in OUTPUTS if (out / name).exists()]
    if present and not (out / "runs").is_dir():
        raise tb.InputError(
            f"{out} has {present[0]}, which the replication would overwrite. Choose another --out."
        )
    (out / "runs").mkdir(parents=True, exist_ok=True)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m replication", description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, required=True, help="the same command continues a run in this folder")
    add("--data", type=Path, help="a folder of the FOMC files; by default they are downloaded")
    modes = ", ".join(f"{name} is {each.draws} x {each.restarts}" for name, each in MODES.items())
    add("--mode", choices=MODES, default="quick", help=f"draws x restarts: {modes}")
    add("--draws", type=count, help="posterior draws, in place of the mode's")
    add("--restarts", type=count, help="restarts, in place of the mode's")
    add("--workers", type=count, help="threads; by default one a core")
    return parser


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


if __name__ == "__main__":
    sys.exit(main())
