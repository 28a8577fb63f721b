"""Cut a kernel's work into short calls."""

from collections.abc import Iterator

from topicbounds.core.parallel import checkpoint

OPERATIONS = 2**28  # under a second, so that Ctrl-C is answered


def row_blocks(rows: int, operations: float) -> Iterator[slice]:
    """Consecutive slices of rows that together take about this many operations."""
    size = max(1, int(rows * OPERATIONS / max(operations, 1)))
    for start in range(0, rows, size):
        checkpoint()
        yield slice(start, min(start + size, rows))
