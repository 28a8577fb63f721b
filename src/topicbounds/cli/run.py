"""The commands that find ranges: ``run``, ``profile``, ``sweep`` and ``anchored``."""

import argparse
import shlex
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import topicbounds as tb
from topicbounds.cli.arguments import (
    Inputs,
    open_execution,
    read_corpus,
    read_fit_plan,
    read_inputs,
    read_restrictions,
    read_statistics,
    required_topics,
)
from topicbounds.cli.flags import DRAWING, FIT_OPTIONS, RESTART_OPTIONS, flag, given
from topicbounds.cli.terminal import say, show_summary, tell
from topicbounds.core.errors import InputError
from topicbounds.core.model import PointFit, point_of
from topicbounds.core.parallel import Execution
from topicbounds.results.cautions import audit_command
from topicbounds.results.wording import counted
from topicbounds.store.delivery import stale_report
from topicbounds.workflows.anchors import compare_with_anchors
from topicbounds.workflows.bounds import run_posterior
from topicbounds.workflows.likelihood import PROFILE_RESTARTS, run_sample
from topicbounds.workflows.pipeline import FitPlan, Question
from topicbounds.workflows.sweep import DRAWS, plans_for, run_sweep

MANY_SEARCHES = 2_000
_FITS = ("alpha", "eta", "draws", "fits", "seed")


def run(arguments: argparse.Namespace) -> None:
    with open_execution(arguments) as execution:
        question, inputs = _question(arguments, execution), read_inputs(arguments)
        notes = getattr(inputs.model or inputs.corpus, "notes", ())
        tell("Note", notes)
        if arguments.method == "sample":
            starts = _starts(arguments, inputs, question.search)
            result = run_sample(*starts, question, arguments.out)
        else:
            source = _source(arguments, inputs, question.search.name)
            result = run_posterior(source, question, arguments.out, inputs.corpus)
    show(result, arguments.out, notes)
    _suggest_audit(result, arguments.out)


def _suggest_audit(result: tb.Bounds, out: Path) -> None:
    """The verdict is stored, so its command names no folder. This one can be pasted."""
    places = (result.rows["measure"][at] for at, x in result.verdict_by_row.items() if x.advice)
    measures = (each for at in places if (each := result.run.measures[at]).focus)
    commands = (audit_command(result.run, x, str(out), str(out / "audit")) for x in measures)
    for command in filter(None, dict.fromkeys(commands)):
        print(f"To see whether it holds: {command}")


def _question(arguments: argparse.Namespace, execution: Execution) -> Question:
    statistics, sample = read_statistics(arguments), arguments.method == "sample"
    restrictions = read_restrictions(arguments)
    if sample and (restrictions or arguments.prior or arguments.search in ("direct", "walk")):
        raise InputError(
            "The sample method uses restarts, and takes no restrictions or --prior. Leave "
            "those options out, or use --method posterior."
        )
    name = arguments.search or ("direct" if arguments.restarts is None else "restarts")
    if sample or name == "restarts":
        search: Any = read_restarts(arguments)
    else:
        note_ignored(arguments, RESTART_OPTIONS, f"The search is {name}")
        search = tb.Direct() if name == "direct" else tb.Walk()
    options = given(arguments, "focus", "seed", "prior", "level", "tighten")
    return Question(statistics, execution, search=search, restrictions=restrictions, **options)


def _starts(
    arguments: argparse.Namespace, inputs: Inputs, restarts: Any
) -> tuple[tb.Corpus, int, Any]:
    """For the sample method: the counts, the number of topics and where the restarts begin."""
    start: Any = inputs.model
    if inputs.corpus is None:
        raise InputError("The sample method fits the counts, so it needs them as INPUT.")
    fitting = start is None and arguments.starts == "posterior"
    ignored = ("draws",) if fitting else DRAWING
    note_ignored(arguments, ignored, "The sample method takes one start a restart")
    n_topics = required_topics(arguments) if start is None else arguments.topics
    if fitting:
        start = read_fit_plan(arguments, inputs.corpus).with_options(draws=restarts.count)
    elif isinstance(start, tb.Posterior) and arguments.starts != "posterior":
        start = start.mean()
    return inputs.corpus, n_topics, start


def _source(arguments: argparse.Namespace, inputs: Inputs, search: str) -> Any:
    """For the posterior method: what to search around."""
    note_ignored(arguments, ("starts",), "The method is not sample")
    if inputs.model is not None:
        source = _supplied(arguments, inputs.model)
        targets = len(source.documents) * getattr(source, "draws", 1)
    else:
        assert inputs.corpus is not None
        source = read_fit_plan(arguments, inputs.corpus)
        targets = len(inputs.corpus.documents) * source.arguments["draws"]
    every_document = not (arguments.regress or arguments.statistic or arguments.focus)
    if every_document and search == "direct" and targets > MANY_SEARCHES:
        note = (
            f"With no --regress or --focus, every document's index is optimised: {2 * targets:,} "
            "searches. Fewer --draws, or a --focus, is quicker."
        )
        tell("Note", [note])
    return source


def _supplied(arguments: argparse.Namespace, model: Any) -> Any:
    """The user's own fit, or draws around it where they are asked for and it has a posterior."""
    fit = point_of(model)
    if arguments.topics not in (None, count := len(fit.topics)):
        raise InputError(
            f"{arguments.model} has {count} topics, not {arguments.topics}. Leave out --topics."
        )
    note_ignored(arguments, FIT_OPTIONS, "The model is fitted already")
    if not isinstance(model, tb.Posterior):
        note_ignored(arguments, ("draws",), "The model is a point estimate")
        return fit
    if arguments.draws is None and not arguments.prior and model.own_fit:
        tell("Note", ["This is the range at your fit. Add --draws 200 for its posterior draws."])
        return fit
    draws = model.draws if arguments.draws is None else arguments.draws
    # A chain's states and a run's stored draws are each good for one.
    limited = model.settings.get("method") == "gibbs" or isinstance(model.fits[0], PointFit)
    if draws > model.draws and limited:
        raise InputError(
            f"{arguments.model} holds {model.draws} draws, and no more can be made from them. "
            "Ask for fewer --draws, or fit again with more."
        )
    return replace(model, draws=draws, seed=arguments.seed)


def show(result: tb.Bounds, out: Path, told: Collection[str] = ()) -> None:
    """Print the gist. Warnings, and notes that have not been ``told``, go to stderr, once."""
    summary = result.in_brief(told)
    show_summary(replace(summary, warnings=[*summary.warnings, *stale_report(out)]))
    warned = f", with {counted(len(summary.warnings), 'warning')}," * bool(summary.warnings)
    say("", result.run.disclosure)
    report = f"topicbounds report {shlex.quote(str(out))}"
    print(f"The rest{warned} is in {out / 'summary.txt'}. Next: {report}")


def profile(arguments: argparse.Namespace) -> None:
    from topicbounds.report.figures import keep_figure  # a run needs no Matplotlib

    statistics, inputs = read_statistics(arguments), read_inputs(arguments)
    if inputs.corpus is None:
        raise InputError("The profile measures the fit to the counts, so it needs them as INPUT.")
    require_question(arguments, "profile")
    tell("Note", inputs.corpus.notes)
    note_ignored(arguments, DRAWING, "The likelihood has no prior and no draws")
    search = read_restarts(arguments, restarts=1 if inputs.model else PROFILE_RESTARTS)
    with open_execution(arguments) as execution:
        result = tb.profile(
            inputs.corpus,
            statistics,
            topics=arguments.topics if inputs.model else required_topics(arguments),
            start=inputs.model,
            search=search,
            **given(arguments, "loss", "seed", "out", "focus"),
            **vars(execution),
        )
    show(result, arguments.out, inputs.corpus.notes)
    keep_figure(tb.plot_profile(result), arguments.out / "profile.png")
    print(f"The curve is in {arguments.out / 'profile.csv'} and profile.png.")


def sweep(arguments: argparse.Namespace) -> None:
    from topicbounds.report.figures import keep_figure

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


def read_restarts(arguments: argparse.Namespace, **defaults: Any) -> tb.Restarts:
    options = given(arguments, "restarts", "epsilon", "delta")
    options["extrapolate"] = not arguments.no_extrapolation
    if options.keys() & {"epsilon", "delta"}:
        defaults.pop("restarts", None)
    return tb.Restarts(**defaults | options, max_iterations=arguments.restart_iterations)


def require_question(arguments: argparse.Namespace, verb: str) -> None:
    if not (arguments.regress or arguments.statistic or arguments.focus):
        raise InputError(f"Say what to {verb}, with --regress, --statistic or --focus.")


def note_ignored(arguments: argparse.Namespace, names: tuple[str, ...], reason: str) -> None:
    if ignored := [flag(name) for name in given(arguments, *names)]:
        tell("Note", [f"{reason}, so these have no effect: {', '.join(ignored)}."])
