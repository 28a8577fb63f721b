"""``topicbounds profile``: the best likelihood against the value of a statistic."""

import argparse

import topicbounds as tb
from topicbounds.cli.inputs import add_input_options, read_inputs
from topicbounds.cli.modelling import (
    FIT_OPTIONS,
    add_fit_options,
    add_restart_options,
    note_ignored,
    read_restarts,
    require_question,
    required_topics,
)
from topicbounds.cli.question import add_question_options, read_statistics
from topicbounds.cli.running import add_running_options, open_execution, show
from topicbounds.cli.terminal import tell
from topicbounds.core.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--loss",
        type=float,
        default=10.0,
        metavar="NATS",
        help="the log-likelihood that a fit in the range may lose (default: 10)",
    )
    add_running_options(parser)
    add_question_options(parser)
    add_restart_options(parser, "8, or only your --model")
    add_fit_options(parser)
    add_input_options(parser)


def execute(arguments: argparse.Namespace) -> None:
    from topicbounds.report.figures import save_figure
    from topicbounds.store.folder import open_folder
    from topicbounds.workflows.likelihood import PROFILE_RESTARTS

    statistics, inputs = read_statistics(arguments), read_inputs(arguments)
    if inputs.corpus is None:
        raise InputError("The profile measures the fit to the counts, so it needs them as INPUT.")
    require_question(arguments, "profile")
    tell("Note", inputs.corpus.notes)
    note_ignored(arguments, (*FIT_OPTIONS, "draws"), "The likelihood has no prior and no draws")
    search = read_restarts(arguments, restarts=1 if inputs.model else PROFILE_RESTARTS)
    with open_execution(arguments) as execution:
        result = tb.profile(
            inputs.corpus,
            statistics,
            topics=arguments.topics if inputs.model else required_topics(arguments),
            start=inputs.model,
            loss=arguments.loss,
            seed=arguments.seed,
            out=arguments.out,
            focus=arguments.focus,
            search=search,
            **vars(execution),
        )
    show(result, arguments.out, inputs.corpus.notes)
    with open_folder(arguments.out):  # so that its checksum is recorded
        save_figure(tb.plot_profile(result), arguments.out / "profile.png")
    print(f"The curve is in {arguments.out / 'profile.csv'} and profile.png.")
