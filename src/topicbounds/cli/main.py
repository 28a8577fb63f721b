"""The entry point: choose a command, and turn errors into one message and an exit code."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from pkgutil import resolve_name

from topicbounds.cli.flags import parse
from topicbounds.core.errors import TopicBoundsError

BAD_INPUT, INTERRUPTED = 2, 130
_OUT_OF_MEMORY = (
    "The memory ran out. Finished work is kept: repeat the command with fewer --workers or more "
    "memory, or use fewer topics or terms."
)


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # the process is ours, and its libraries make many objects that all live on
        gc.set_threshold(10_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it lacks most letters
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = parse(sys.argv[1:] if argv is None else argv)
    try:
        return resolve_name(arguments.execute)(arguments) or 0
    except TopicBoundsError as error:
        print(f"Error: {error.with_flags()}", file=sys.stderr)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print(f"Error: {place}{error.strerror or error}.", file=sys.stderr)
    except MemoryError:
        print(f"Error: {_OUT_OF_MEMORY}", file=sys.stderr)
    except KeyboardInterrupt:
        print("\nStopped. Finished work is kept: repeat the command to go on.", file=sys.stderr)
        return INTERRUPTED
    return BAD_INPUT
