"""``topicbounds sweep``: estimate and range across numbers of topics and priors."""

import argparse
from dataclasses import replace

import topicbounds as tb
from topicbounds.cli.inputs import add_input_options, read_inputs
from topicbounds.cli.modelling import add_prior_options, listed, require_question
from topicbounds.cli.question import add_question_options, read_statistics
from topicbounds.cli.running import add_running_options, given, open_execution, show_summary
from topicbounds.cli.terminal import tell


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("settings: every combination is run").add_argument
    add("--topics", type=listed(int), required=True, metavar="K,K", help="numbers of topics")
    add_prior_options(add, "40 for each setting", several=True)
    add_running_options(parser)
    add_question_options(parser)
    add_input_options(parser, model=False)


def execute(arguments: argparse.Namespace) -> None:
    from topicbounds.report.figures import save_figure
    from topicbounds.results.text import wrapped
    from topicbounds.store.folder import open_folder
    from topicbounds.workflows.pipeline import Question
    from topicbounds.workflows.sweep import DRAWS, plans_for, run_sweep

    require_question(arguments, "compare")
    statistics, corpus = read_statistics(arguments), read_inputs(arguments).corpus
    assert corpus is not None
    tell("Note", corpus.notes)
    options = given(arguments, "topics", "alpha", "eta", "draws", "fits", "seed")
    plans = plans_for(corpus, **{"draws": DRAWS} | options)
    question = Question(statistics, **given(arguments, "focus", "seed", "level"))
    with open_execution(arguments) as execution:
        result = run_sweep(plans, question, arguments.out, execution)
    summary = result.summary()
    show_summary(replace(summary, notes=[x for x in summary.notes if x not in corpus.notes]))
    with open_folder(arguments.out):  # so that its checksum is recorded
        save_figure(tb.plot_sweep(result.tidy()), arguments.out / "sweep.png")
    print("", *wrapped(result.results[0].run.disclosure), sep="\n")
    print(
        f"The table is in {arguments.out / 'sweep.csv'} and the plot in sweep.png.\n"
        f"Each setting's run is in {arguments.out / 'comparisons'}; --model takes its fits."
    )
