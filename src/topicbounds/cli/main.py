"""The entry point: choose a command, and turn errors into one message and an exit code."""

import argparse
import atexit
import gc
import io
import sys
from collections.abc import Sequence
from importlib import import_module

from topicbounds import __version__
from topicbounds.core.errors import TopicBoundsError

# Each is a module here with configure(parser) and execute(arguments). They import the numerical
# libraries inside execute, which keeps --help quick.
COMMANDS = {
    "audit": "does my result hold? correct, refit, and give one interval and a verdict",
    "demo": "run a worked example on the State of the Union addresses",
    "count": "turn texts into a count table",
    "fit": "fit the topics once, and keep the fits for any number of questions",
    "topics": "list and label a model's topics",
    "score": "find the shares of new documents under a model's topics",
    "report": "write a result's HTML page, tables and figures",
    "verify": "recompute a result from what its folder stores",
    "publish": "copy a result for publication, without private columns or, if you wish, ids",
    "run": "find the identified set of a statistic or regression coefficient",
    "witness": "write the model that attains one end of a range",
    "profile": "trace the best likelihood against the value of a statistic",
    "sweep": "compare ranges across numbers of topics and priors",
    "anchors": "fit topics with the Anchor-Bayes estimator",
    "anchored": "compare the range without anchors, with them, and the Anchor-Bayes point",
}
BAD_INPUT, INTERRUPTED = 2, 130
_OUT_OF_MEMORY = (
    "The memory ran out. Finished work is kept: repeat the command with fewer --workers or more "
    "memory, or use fewer topics or terms."
)


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # the process is ours, and its libraries make many objects that all live on
        gc.set_threshold(10_000)
        atexit.register(gc.freeze)
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it lacks most letters
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = _parser(words[0] if words else None).parse_args(words or ["--help"])
    try:
        return arguments.execute(arguments) or 0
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


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="topicbounds",
        description="Does a regression on a topic model's output hold? Start with audit.",
        epilog="The commands from run onwards are the papers' own methods; an audit needs none.",
    )
    parser.add_argument("--version", action="version", version=f"topicbounds {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name == chosen:
            module = import_module(f"topicbounds.cli.{name}")
            module.configure(command)
            command.set_defaults(execute=module.execute)
    return parser
