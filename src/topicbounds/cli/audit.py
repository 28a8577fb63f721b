"""``topicbounds audit``: does my result hold?"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import topicbounds as tb
from topicbounds.cli.inputs import add_input_options, read_inputs
from topicbounds.cli.question import add_question_options, read_statistics
from topicbounds.cli.running import add_running_options, given, open_execution, show_summary
from topicbounds.cli.terminal import say, tell
from topicbounds.core.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    add_running_options(parser)
    add_question_options(parser, statistics=False)
    parser.set_defaults(seed=None)  # that of any earlier refits, so that they serve again
    add = parser.add_argument_group("further questions").add_argument
    add("--contrast", action="append", metavar="SUM", help='of coefficients, such as "x + x:z"')
    add("--predict", metavar="COLUMN[,COLUMN]", help="give the outcome along these regressors")
    add = parser.add_argument_group("the refits").add_argument
    add("--topics", type=int, metavar="K", help="their number (default: the model's, or chosen)")
    add("--add-fit", action="append", metavar="FILE", help="a further fit of yours; repeatable")
    add("--refits", type=int, metavar="N", help="independent fits (default: 24 to 96)")
    add(
        "--nearby",
        type=_sizes,
        metavar="K,K|none",
        help="other numbers of topics to try (default: a fifth fewer and a fifth more)",
    )
    add("--sample", type=int, metavar="N", help="fit the topics to N documents; estimate on all")
    add("--no-exact", action="store_true", help="skip the identified set")
    add("--lengths", metavar="COLUMN", help="of the documents, for a --model that has no counts")
    add_input_options(parser)


def execute(arguments: argparse.Namespace) -> None:
    from topicbounds.readers.files import decoding
    from topicbounds.readers.tables.metadata import mark_codes
    from topicbounds.statistics.regression.formula import coded_in

    if not arguments.regress:
        raise InputError('Give a regression to audit, such as --regress "shares ~ party".')
    regressions = read_statistics(arguments)
    coded = [columns for formula in arguments.regress for columns in coded_in(formula)]
    with decoding(arguments.encoding):
        arguments.metadata = mark_codes(arguments.metadata, coded, arguments.id)
    inputs = read_inputs(arguments)
    source = inputs.corpus or inputs.model
    assert source is not None
    tell("Note", source.notes)
    fits = [tb.read_model(path, encoding=arguments.encoding) for path in arguments.add_fit or ()]
    options: dict[str, Any] = given(arguments, "topics", "focus", "refits", "nearby", "sample")
    options |= given(arguments, "seed", "contrast", "predict", "lengths")
    with open_execution(arguments) as execution:
        result = tb.audit(
            source,
            regressions,  # type: ignore[arg-type]
            model=inputs.model if inputs.corpus else None,
            fits=fits,
            exact=not arguments.no_exact,
            out=arguments.out,
            **options,
            **vars(execution),
        )
    show(result, arguments.out)


def show(result: tb.Audit, out: Path) -> None:
    """Print the gist, with warnings and notes on stderr, and write the report."""
    show_summary(result.in_brief())
    if not (result.stored.has_counts or all(x.coding for x in result.stored.regressions)):
        tell("Note", ["For a verdict, repeat this with the counts as INPUT, and another --out."])
    page = out / tb.write_report(result).name
    print(f"\nEvery step is in {out / 'audit.csv'}, and the report is {page}.")
    say(result.stored.disclosure)


def _sizes(text: str) -> list[int]:
    try:
        return [] if text == "none" else [int(each) for each in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError("write numbers, such as 15,25, or none") from None
