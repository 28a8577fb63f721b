"""``topicbounds sweep``: estimate and range across numbers of topics and priors."""

import argparse
from dataclasses import replace

import topicbounds as tb
from topicbounds.cli.inputs import add_input_options
from topicbounds.cli.modelling import add_prior_options, listed, read_comparison
from topicbounds.cli.question import add_question_options
from topicbounds.cli.running import add_running_options, open_execution, save_plot, show_summary
from topicbounds.cli.terminal import say


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("settings: every combination is run").add_argument
    add("--topics", type=listed(int), required=True, metavar="K,K", help="numbers of topics")
    add_prior_options(add, "40 for each setting", several=True)
    add_running_options(parser)
    add_question_options(parser)
    add_input_options(parser, model=False)


def execute(arguments: argparse.Namespace) -> None:
    from topicbounds.workflows.sweep import DRAWS, plans_for, run_sweep

    corpus, question, options = read_comparison(arguments)
    plans = plans_for(corpus, arguments.topics, **{"draws": DRAWS} | options)
    with open_execution(arguments) as execution:
        result = run_sweep(plans, question, arguments.out, execution)
    summary = result.summary()
    show_summary(replace(summary, notes=[x for x in summary.notes if x not in corpus.notes]))
    save_plot(tb.plot_sweep(result.tidy()), arguments.out / "sweep.png")
    say("", result.results[0].run.disclosure)
    print(
        f"The table is in {arguments.out / 'sweep.csv'} and the plot in sweep.png.\n"
        f"Each setting's run is in {arguments.out / 'comparisons'}; --model takes its fits."
    )
