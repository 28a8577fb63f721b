"""Cut work into blocks of rows, so that each is quick or small."""

from collections.abc import Iterator

from topicbounds.core.parallel import checkpoint

OPERATIONS = 2**28  # under a second, so that Ctrl-C is answered
MOST_ENTRIES = 2**24  # of a matrix that is copied a block at a time


def row_blocks(rows: int, work: float, most: int | None = None) -> Iterator[slice]:
    """Consecutive slices that share the ``work``: each has about ``most``, or ``OPERATIONS``."""
    size = max(1, int(rows * (most or OPERATIONS) / max(work, 1)))
    for start in range(0, rows, size):
        checkpoint()
        yield slice(start, min(start + size, rows))
