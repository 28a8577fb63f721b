"""``sweep`` and ``anchored``, which compare the ranges under several settings or assumptions."""

import argparse
from dataclasses import replace

import topicbounds as tb
from topicbounds.cli.arguments import open_execution, read_corpus, read_statistics, require_question
from topicbounds.cli.flags import given
from topicbounds.cli.run import show
from topicbounds.cli.terminal import say, show_summary, tell
from topicbounds.core.parallel import Execution
from topicbounds.report.figures import keep_figure
from topicbounds.workflows.anchors import compare_with_anchors
from topicbounds.workflows.pipeline import FitPlan, Question
from topicbounds.workflows.sweep import DRAWS, plans_for, run_sweep

_FITS = ("alpha", "eta", "draws", "fits", "seed")


def sweep(arguments: argparse.Namespace) -> None:
    with open_execution(arguments) as execution:
        corpus, question = _read(arguments, execution)
        plans = plans_for(corpus, arguments.topics, **{"draws": DRAWS} | given(arguments, *_FITS))
        result = run_sweep(plans, question, arguments.out)
    summary = result.summary()
    show_summary(replace(summary, notes=[x for x in summary.notes if x not in corpus.notes]))
    keep_figure(tb.plot_sweep(result.tidy()), arguments.out / "sweep.png")
    say("", result.results[0].run.disclosure)
    print(
        f"The table is in {arguments.out / 'sweep.csv'} and the plot in sweep.png.\n"
        f"Each setting's run is in {arguments.out / 'comparisons'}; --model takes its fits."
    )


def _read(arguments: argparse.Namespace, execution: Execution) -> tuple[tb.Corpus, Question]:
    require_question(arguments, "compare")
    statistics, corpus = read_statistics(arguments), read_corpus(arguments)
    tell("Note", corpus.notes)
    return corpus, Question(statistics, execution, **given(arguments, "focus", "seed", "level"))


def anchored(arguments: argparse.Namespace) -> None:
    anchors, dominance, out = arguments.anchors, arguments.dominance, arguments.out
    with open_execution(arguments) as execution:
        corpus, question = _read(arguments, execution)
        plan = FitPlan(corpus, arguments.topics, options=given(arguments, *_FITS))
        result, fit, comparison = compare_with_anchors(plan, anchors, dominance, question, out)
    tell("Warning", fit.warnings)
    show(result, out, corpus.notes)
    print(f"\n{comparison}\nThe comparison is in {out / 'anchored.csv'}.")
