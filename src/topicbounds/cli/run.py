"""``topicbounds run``: from counts, texts or a fit to ranges."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import topicbounds as tb
from topicbounds.cli import modelling
from topicbounds.cli import question as asking
from topicbounds.cli.inputs import Inputs, add_input_options, read_inputs
from topicbounds.cli.modelling import DRAWING, FIT_OPTIONS, RESTART_OPTIONS, note_ignored
from topicbounds.cli.running import add_running_options, given, open_execution, show
from topicbounds.cli.terminal import tell
from topicbounds.core.errors import InputError

if TYPE_CHECKING:
    from topicbounds.workflows.pipeline import Question

MANY_SEARCHES = 2_000


def configure(parser: argparse.ArgumentParser) -> None:
    add_running_options(parser)
    asking.add_question_options(parser)
    modelling.add_fit_options(parser)
    add = parser.add_argument_group("the method").add_argument
    algorithms = "the paper's Algorithm 1 (default) or 2"
    add("--method", choices=("posterior", "sample"), default="posterior", help=algorithms)
    add("--search", choices=("direct", "restarts", "walk"), help="(default: direct)")
    add("--starts", choices=("random", "posterior"), help="of the sample method (default: random)")
    add("--prior", action="store_true", help="add the range under the prior alone")
    add("--tighten", action="store_true", help="narrow every outer range, not only open signs")
    modelling.add_restart_options(parser, "120")
    asking.add_restriction_options(parser)
    add_input_options(parser)


def execute(arguments: argparse.Namespace) -> None:
    from topicbounds.workflows.bounds import run_posterior
    from topicbounds.workflows.likelihood import run_sample

    question, inputs = _question(arguments), read_inputs(arguments)
    notes = getattr(inputs.model or inputs.corpus, "notes", ())
    tell("Note", notes)
    with open_execution(arguments) as execution:
        if arguments.method == "sample":
            starts = _starts(arguments, inputs, question.search)
            result = run_sample(*starts, question, arguments.out, execution)
        else:
            source = _source(arguments, inputs, question.search.name)
            result = run_posterior(source, question, arguments.out, execution, inputs.corpus)
    show(result, arguments.out, notes)
    _suggest_audit(result, arguments.out)


def _suggest_audit(result: tb.Bounds, out: Path) -> None:
    """The verdict is stored, so its command names no folder. This one can be pasted."""
    from topicbounds.results.cautions import audit_command

    places = (result.rows["measure"][at] for at, x in result.verdict_by_row.items() if x.advice)
    measures = (each for at in places if (each := result.run.measures[at]).focus)
    commands = (audit_command(result.run, x, str(out), str(out / "audit")) for x in measures)
    for command in filter(None, dict.fromkeys(commands)):
        print(f"To see whether it holds: {command}")


def _question(arguments: argparse.Namespace) -> Question:
    from topicbounds.workflows.pipeline import Question

    statistics, sample = asking.read_statistics(arguments), arguments.method == "sample"
    restrictions = asking.read_restrictions(arguments)
    if sample and (restrictions or arguments.prior or arguments.search in ("direct", "walk")):
        raise InputError(
            "The sample method uses restarts, and takes no restrictions or --prior. Leave "
            "those options out, or use --method posterior."
        )
    name = arguments.search or ("direct" if arguments.restarts is None else "restarts")
    if sample or name == "restarts":
        search: Any = modelling.read_restarts(arguments)
    else:
        note_ignored(arguments, RESTART_OPTIONS, f"The search is {name}")
        search = tb.Direct() if name == "direct" else tb.Walk()
    options = given(arguments, "focus", "seed", "prior", "level", "tighten")
    return Question(statistics, search=search, restrictions=restrictions, **options)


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
    n_topics = modelling.required_topics(arguments) if start is None else arguments.topics
    if fitting:
        start = modelling.read_fit_plan(arguments, inputs.corpus).with_options(draws=restarts.count)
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
        source = modelling.read_fit_plan(arguments, inputs.corpus)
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
    from topicbounds.core.posterior import PointFit, point_of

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
