"""``topicbounds sweep``: estimate and range across numbers of topics and priors."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import topicbounds as tb
from topicbounds.cli.inputs import add_input_options, read_inputs
from topicbounds.cli.modelling import ETA_HELP, FITS_HELP, prior
from topicbounds.cli.question import add_question_options, read_statistics, words_in
from topicbounds.cli.running import add_running_options, given, open_execution
from topicbounds.cli.terminal import tell
from topicbounds.core.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("settings: every combination is run").add_argument
    add("--topics", type=_several(int), required=True, metavar="K,K", help="numbers of topics")
    add("--alpha", type=_several(prior), metavar="A,A", help="shares' priors (default: learn)")
    add(
        "--eta",
        type=_several(prior),
        metavar="E,E",
        help=ETA_HELP,
    )
    add("--draws", type=int, metavar="J", help="for each setting (default: 40)")
    add(
        "--fits",
        type=int,
        metavar="N",
        help=FITS_HELP,
    )
    add_running_options(parser)
    add_question_options(parser)
    add_input_options(parser, model=False)


def execute(arguments: argparse.Namespace) -> None:
    from topicbounds.report.figures import save_figure
    from topicbounds.results.text import as_text, wrapped
    from topicbounds.store.folder import open_folder
    from topicbounds.workflows.pipeline import Question
    from topicbounds.workflows.sweep import DRAWS, plans_for, run_sweep

    if not (arguments.regress or arguments.statistic or arguments.focus):
        raise InputError("Say what to compare, with --regress, --statistic or --focus.")
    statistics, corpus = read_statistics(arguments), read_inputs(arguments).corpus
    assert corpus is not None
    tell("Note", corpus.notes)
    options = given(arguments, "topics", "alpha", "eta", "draws", "fits", "seed")
    plans = plans_for(corpus, **{"draws": DRAWS} | options)
    question = Question(statistics, **given(arguments, "focus", "seed", "level"))
    with open_execution(arguments) as execution:
        result = run_sweep(plans, question, arguments.out, execution)
    summary = result.summary()
    print(as_text(replace(summary, warnings=(), notes=())), flush=True)
    tell("Warning", summary.warnings)
    tell("Note", [note for note in summary.notes if note not in corpus.notes])
    with open_folder(arguments.out):  # so that its checksum is recorded
        save_figure(tb.plot_sweep(result.tidy()), arguments.out / "sweep.png")
    print("", *wrapped(result.results[0].run.disclosure), sep="\n")
    print(
        f"The table is in {arguments.out / 'sweep.csv'} and the plot in sweep.png.\n"
        f"Each setting's run is in {arguments.out / 'comparisons'}; --model takes its fits."
    )


def _several(kind: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    def numbers_with_commas(text: str) -> list[Any]:
        return [kind(word) for word in words_in(text)]

    return numbers_with_commas
