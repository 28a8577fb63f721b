"""``topicbounds anchored``: the range without anchors, with them, and the Anchor-Bayes point."""

import argparse

from topicbounds.cli.inputs import add_input_options
from topicbounds.cli.modelling import add_prior_options, read_comparison
from topicbounds.cli.question import add_question_options, words_in
from topicbounds.cli.running import add_running_options, open_execution, show
from topicbounds.cli.terminal import tell


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the topic model").add_argument
    add("--topics", type=int, required=True, metavar="K", help="the number of topics")
    add("--anchors", type=words_in, metavar="WORD,WORD", help="your own, for some topics or all")
    share = "the share of an anchor that its topic must hold (default: 0.9)"
    add("--dominance", type=float, default=0.9, metavar="S", help=share)
    add_prior_options(add, "40")
    parser.set_defaults(draws=40)
    add_running_options(parser)
    add_question_options(parser)
    add_input_options(parser, model=False)


def execute(arguments: argparse.Namespace) -> None:
    from topicbounds.workflows.anchors import compare_with_anchors
    from topicbounds.workflows.pipeline import FitPlan

    corpus, question, options = read_comparison(arguments)
    plan = FitPlan(corpus, arguments.topics, options=options)
    with open_execution(arguments) as execution:
        found = compare_with_anchors(
            plan, arguments.anchors, arguments.dominance, question, arguments.out, execution
        )
    tell("Warning", found.fit.warnings)
    show(found.result, arguments.out, corpus.notes)
    print(f"\n{found.summary()}\nThe comparison is in {arguments.out / 'anchored.csv'}.")
