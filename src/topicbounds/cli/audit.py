"""``topicbounds audit``: does my result hold?"""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import topicbounds as tb
from topicbounds.cli.inputs import add_input_options, read_inputs
from topicbounds.cli.question import add_question_options, read_statistics
from topicbounds.cli.running import add_running_options, given, open_execution
from topicbounds.cli.terminal import tell
from topicbounds.core.errors import InputError

if TYPE_CHECKING:
    from topicbounds.auditing.result import Audit


def configure(parser: argparse.ArgumentParser) -> None:
    add_running_options(parser)
    add_question_options(parser, statistics=False)
    add = parser.add_argument_group("the refits").add_argument
    add("--topics", type=int, metavar="K", help="the number of topics, unless you give --model")
    add("--add-fit", action="append", metavar="FILE", help="a further fit of yours; repeatable")
    add("--refits", type=int, metavar="N", help="independent fits with K topics (default: 6)")
    add(
        "--nearby",
        type=_sizes,
        metavar="K,K|none",
        help="other numbers of topics to try (default: a fifth fewer and a fifth more)",
    )
    add("--sample", type=int, metavar="N", help="fit the topics to N documents; estimate on all")
    add("--no-exact", action="store_true", help="skip the exact range, which is slow at a large K")
    add_input_options(parser)


def execute(arguments: argparse.Namespace) -> None:
    if not arguments.regress:
        raise InputError('Give a regression to audit, such as --regress "shares ~ party".')
    regressions, inputs = read_statistics(arguments), read_inputs(arguments)
    earlier = _earlier_audit(arguments) if inputs.corpus else None
    source = inputs.corpus or inputs.model
    assert source is not None
    tell("Note", source.notes)
    fits = [tb.read_model(path, encoding=arguments.encoding) for path in arguments.add_fit or ()]
    options: dict[str, Any] = given(arguments, "topics", "focus", "refits", "nearby", "sample")
    with open_execution(arguments) as execution:
        result = tb.audit(
            source,
            regressions,  # type: ignore[arg-type]
            model=earlier or (inputs.model if inputs.corpus else None),
            fits=fits,
            exact=not arguments.no_exact,
            seed=arguments.seed,
            out=arguments.out,
            **options,
            **vars(execution),
        )
    show(result, arguments.out)


def show(result: Audit, out: Path) -> None:
    """Print the gist, with warnings and notes on stderr, and write the report."""
    from topicbounds.results.text import as_text

    summary = result.in_brief()
    print(as_text(replace(summary, warnings=(), notes=())), flush=True)
    tell("Warning", summary.warnings)
    tell("Note", summary.notes)
    if not result.stored.has_counts:
        tell("Note", ["For a verdict, repeat this with the counts as INPUT, and another --out."])
    page = out / tb.write_report(result).name
    print(f"\nEvery step is in {out / 'audit.csv'}, and the report is {page}.")


def _earlier_audit(arguments: argparse.Namespace) -> Audit | None:
    from topicbounds.store.manifest import is_audit

    reusable = arguments.model and is_audit(Path(arguments.model))
    return tb.read_audit(arguments.model) if reusable else None


def _sizes(text: str) -> list[int]:
    try:
        return [] if text == "none" else [int(each) for each in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError("write numbers, such as 15,25, or none") from None
