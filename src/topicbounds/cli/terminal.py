"""Printing. Progress and messages go to stderr, so that stdout holds only results."""

import shutil
import sys
from collections.abc import Iterable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from topicbounds.results.summary import Summary, as_text, wrapped


def tell(label: str, messages: Iterable[str]) -> None:
    for message in messages:
        print(f"{label}: {message}", file=sys.stderr)


def say(*paragraphs: str) -> None:
    """On stdout, wrapped as a summary is."""
    print("\n".join(line for each in paragraphs for line in wrapped(each) or [""]))


class ProgressLine:
    """A bar for each stage on a terminal; in a log, a line every ten seconds."""

    def __init__(self, quiet: bool = False) -> None:
        self.quiet, self.stage = quiet, ""
        self.bar: Any = None  # of the stage, until it ends

    def __call__(self, stage: str, done: float, total: float) -> None:
        count, bar = f"{stage}: {int(done):,} of {int(total):,}", self.bar
        if stage != self.stage and not self.quiet:
            self.stage, self.bar = stage, _bar(count, done, total) if done < total else None
            if self.bar is None:
                _log(f"{count}, kept from before")
        elif bar is not None and done < total:
            bar.set_description_str(count, refresh=False)
            bar.update(done - bar.n)
        elif bar is not None:
            bar.close()
            self.bar = None
            _log(f"{count}, in {bar.format_interval(bar.format_dict['elapsed'])}")


def _bar(count: str, done: float, total: float) -> Any:
    from tqdm import tqdm

    live = sys.stderr.isatty()
    return tqdm(
        desc=count,
        total=total,
        initial=done,
        file=sys.stderr if live else SimpleNamespace(write=_log),
        bar_format="{desc} |{bar:20}| {remaining} left" if live else "{desc}, {remaining} left",
        mininterval=0.2 if live else 10,
        miniters=0,
        smoothing=0.05 if live else 0.5,  # so that the time spent compiling is soon forgotten
        leave=False,
        ncols=shutil.get_terminal_size().columns - 1 if live else None,
        nrows=24,  # a terminal that gives its size as zero would get no bar
    )


def _log(text: str) -> None:
    """Give a state of the bar a line of its own, where a terminal would redraw it."""
    if line := text.strip().removesuffix(", ? left"):
        print(line, file=sys.stderr, flush=True)


def show_summary(summary: Summary) -> None:
    print(as_text(replace(summary, warnings=(), notes=())), flush=True)
    tell("Warning", summary.warnings)
    tell("Note", summary.notes)
