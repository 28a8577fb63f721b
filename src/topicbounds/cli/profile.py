"""``topicbounds profile``: the best likelihood against the value of a statistic."""

import argparse

import topicbounds as tb
from topicbounds.cli import modelling
from topicbounds.cli.inputs import add_input_options, read_inputs
from topicbounds.cli.question import add_question_options, read_statistics
from topicbounds.cli.running import add_running_options, given, open_execution, save_plot, show
from topicbounds.cli.terminal import tell
from topicbounds.core.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    loss = "the log-likelihood that a fit in the range may lose (default: 10)"
    parser.add_argument("--loss", type=float, default=10.0, metavar="NATS", help=loss)
    add_running_options(parser)
    add_question_options(parser)
    modelling.add_restart_options(parser, "8, or only your --model")
    modelling.add_fit_options(parser)
    add_input_options(parser)


def execute(arguments: argparse.Namespace) -> None:
    from topicbounds.workflows.likelihood import PROFILE_RESTARTS

    statistics, inputs = read_statistics(arguments), read_inputs(arguments)
    if inputs.corpus is None:
        raise InputError("The profile measures the fit to the counts, so it needs them as INPUT.")
    modelling.require_question(arguments, "profile")
    tell("Note", inputs.corpus.notes)
    modelling.note_ignored(arguments, modelling.DRAWING, "The likelihood has no prior and no draws")
    search = modelling.read_restarts(arguments, restarts=1 if inputs.model else PROFILE_RESTARTS)
    with open_execution(arguments) as execution:
        result = tb.profile(
            inputs.corpus,
            statistics,
            topics=arguments.topics if inputs.model else modelling.required_topics(arguments),
            start=inputs.model,
            search=search,
            **given(arguments, "loss", "seed", "out", "focus"),
            **vars(execution),
        )
    show(result, arguments.out, inputs.corpus.notes)
    save_plot(tb.plot_profile(result), arguments.out / "profile.png")
    print(f"The curve is in {arguments.out / 'profile.csv'} and profile.png.")
