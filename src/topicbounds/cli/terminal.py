"""Progress and messages, on stderr, so that stdout holds only results."""

import sys
import threading
from collections.abc import Iterable
from time import monotonic

_LONGEST_COMPILATION = 60  # seconds


def tell(label: str, messages: Iterable[str]) -> None:
    for message in messages:
        print(f"{label}: {message}", file=sys.stderr)


class ProgressLine:
    """One line that is redrawn on a terminal; in a log, a line every ten seconds."""

    def __init__(self, quiet: bool = False) -> None:
        self.quiet, self.live = quiet, sys.stderr.isatty()
        self.lock = threading.Lock()
        self.stage, self.finished = "", False
        self.began = self.first = self.shown = 0.0
        self.warm: tuple[float, float] | None = None  # when work was first done, and how much

    def __call__(self, stage: str, done: float, total: float) -> None:
        with self.lock:
            now, new = monotonic(), stage != self.stage
            if new:
                self.stage, self.began, self.first, self.finished = stage, now, done, False
                self.warm = None
            elif self.warm is None and done > self.first:
                self.warm = now, done
            due = new or done >= total or now - self.shown > (0.2 if self.live else 10)
            if self.quiet or self.finished or not due:
                return
            self.shown, self.finished = now, done >= total
            line = f"{stage}: {int(done):,} of {int(total):,}{self._timing(now, done, total)}"
            start, end = ("\r", "\n" * self.finished) if self.live else ("", "\n")
            print(start + line.ljust(72 * self.live), end=end, file=sys.stderr, flush=True)

    def _timing(self, now: float, done: float, total: float) -> str:
        spent = now - self.began
        if done >= total:
            return f", in {_duration(spent)}" if done > self.first else ", kept from before"
        if self.warm is None:
            return ""
        since, start = self.warm
        if since - self.began > _LONGEST_COMPILATION:
            since, start = self.began, self.first
        elif done <= start or now - since < (since - self.began) / 4:
            return ""  # the first task may have been mostly compiling, so it is no guide
        return f", about {_duration((now - since) * (total - done) / (done - start))} left"


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
