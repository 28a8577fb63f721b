"""``topicbounds audit``: does my result hold?"""

import argparse
from pathlib import Path
from typing import Any

import topicbounds as tb
from topicbounds.cli.arguments import open_execution, read_inputs, read_statistics
from topicbounds.cli.flags import given
from topicbounds.cli.terminal import say, show_summary, tell
from topicbounds.core.errors import InputError
from topicbounds.readers.files import decoding
from topicbounds.readers.tables.metadata import mark_codes
from topicbounds.statistics.regression.formula import coded_in


def audit(arguments: argparse.Namespace) -> None:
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
    show_audit(result, arguments.out)


def show_audit(result: tb.Audit, out: Path) -> None:
    """Print the gist, with warnings and notes on stderr, and write the report."""
    show_summary(result.in_brief())
    if not (result.stored.has_counts or all(x.coding for x in result.stored.regressions)):
        tell("Note", ["For a verdict, repeat this with the counts as INPUT, and another --out."])
    page = out / tb.write_report(result).name
    print(f"\nEvery step is in {out / 'audit.csv'}, and the report is {page}.")
    say(result.stored.disclosure)
