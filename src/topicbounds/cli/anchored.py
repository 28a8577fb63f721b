"""``topicbounds anchored``: the range without anchors, with them, and the Anchor-Bayes point."""

import argparse

from topicbounds.cli.inputs import add_input_options, read_inputs
from topicbounds.cli.modelling import add_prior_options, require_question
from topicbounds.cli.question import add_question_options, read_statistics, words_in
from topicbounds.cli.running import add_running_options, given, open_execution, show
from topicbounds.cli.terminal import tell


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the topic model").add_argument
    add("--topics", type=int, required=True, metavar="K", help="the number of topics")
    add("--anchors", type=words_in, metavar="WORD,WORD", help="your own, for some topics or all")
    add(
        "--dominance",
        type=float,
        default=0.9,
        metavar="S",
        help="the share of an anchor that its topic must hold (default: 0.9)",
    )
    add_prior_options(add, "40")
    parser.set_defaults(draws=40)
    add_running_options(parser)
    add_question_options(parser)
    add_input_options(parser, model=False)


def execute(arguments: argparse.Namespace) -> None:
    from topicbounds.workflows.anchors import compare_with_anchors
    from topicbounds.workflows.pipeline import FitPlan, Question

    require_question(arguments, "compare")
    statistics, corpus = read_statistics(arguments), read_inputs(arguments).corpus
    assert corpus is not None
    tell("Note", corpus.notes)
    options = given(arguments, "alpha", "eta", "draws", "fits", "seed")
    plan = FitPlan(corpus, arguments.topics, options=options)
    question = Question(statistics, **given(arguments, "focus", "seed", "level"))
    with open_execution(arguments) as execution:
        found = compare_with_anchors(
            plan, arguments.anchors, arguments.dominance, question, arguments.out, execution
        )
    tell("Warning", found.fit.warnings)
    show(found.result, arguments.out, corpus.notes)
    print(f"\n{found.summary()}\nThe comparison is in {arguments.out / 'anchored.csv'}.")
