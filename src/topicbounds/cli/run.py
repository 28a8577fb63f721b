"""``topicbounds run``: from counts, texts or a fit to ranges."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import topicbounds as tb
from topicbounds.cli.inputs import Inputs, add_input_options, read_inputs
from topicbounds.cli.modelling import (
    FIT_OPTIONS,
    RESTART_OPTIONS,
    add_fit_options,
    add_restart_options,
    note_ignored,
    read_fit_plan,
    read_restarts,
    required_topics,
)
from topicbounds.cli.question import (
    add_question_options,
    add_restriction_options,
    read_restrictions,
    read_statistics,
)
from topicbounds.cli.running import add_running_options, given, open_execution, show
from topicbounds.cli.terminal import tell
from topicbounds.core.errors import InputError

if TYPE_CHECKING:
    from topicbounds.core.driver import Execution
    from topicbounds.core.posterior import Posterior
    from topicbounds.results.bounds import Bounds
    from topicbounds.workflows.pipeline import Question

MANY_SEARCHES = 2_000


def configure(parser: argparse.ArgumentParser) -> None:
    add_running_options(parser)
    add_question_options(parser)
    add_fit_options(parser)
    add = parser.add_argument_group("the method").add_argument
    add(
        "--method",
        choices=("posterior", "sample"),
        default="posterior",
        help="the paper's Algorithm 1 (default) or 2",
    )
    add("--search", choices=("direct", "restarts", "walk"), help="(default: direct)")
    add("--starts", choices=("random", "posterior"), help="of the sample method (default: random)")
    add("--prior", action="store_true", help="add the range under the prior alone")
    add("--tighten", action="store_true", help="narrow every outer range, not only open signs")
    add_restart_options(parser, "120")
    add_restriction_options(parser)
    add_input_options(parser)


def execute(arguments: argparse.Namespace) -> None:
    question, inputs = _question(arguments), read_inputs(arguments)
    notes = getattr(inputs.model or inputs.corpus, "notes", ())
    tell("Note", notes)
    method = _posterior_method if arguments.method == "posterior" else _sample_method
    with open_execution(arguments) as execution:
        result = method(arguments, inputs, question, execution)
    show(result, arguments.out, notes)
    _suggest_audit(result, arguments.out)


def _suggest_audit(result: Bounds, out: Path) -> None:
    """The verdict is stored, so its command names no folder. This one can be pasted."""
    from topicbounds.results.cautions import audit_command

    places = (result.rows["measure"][at] for at, x in result.verdict_by_row.items() if x.advice)
    measures = [result.run.measures[at] for at in dict.fromkeys(places)]
    commands = (
        audit_command(result.run, x, str(out), str(out / "audit")) for x in measures if x.focus
    )
    for command in filter(None, dict.fromkeys(commands)):
        print(f"To see whether it holds: {command}")


def _question(arguments: argparse.Namespace) -> Question:
    from topicbounds.workflows.pipeline import Question

    statistics, restrictions = read_statistics(arguments), read_restrictions(arguments)
    sample = arguments.method == "sample"
    if sample and (restrictions or arguments.prior or arguments.search in ("direct", "walk")):
        raise InputError(
            "The sample method uses restarts, and takes no restrictions or --prior. Leave "
            "those options out, or use --method posterior."
        )
    search = read_restarts(arguments) if sample else _search(arguments)
    options = given(arguments, "focus", "seed", "prior", "level", "tighten")
    return Question(statistics, search=search, restrictions=restrictions, **options)


def _posterior_method(
    arguments: argparse.Namespace, inputs: Inputs, question: Question, execution: Execution
) -> Bounds:
    from topicbounds.workflows.bounds import run_posterior

    note_ignored(arguments, ("starts",), "The method is not sample")
    if inputs.model is not None:
        source = _supplied(arguments, inputs.model)
        targets = len(source.documents) * getattr(source, "draws", 1)
    else:
        assert inputs.corpus is not None
        source = read_fit_plan(arguments, inputs.corpus)
        targets = len(inputs.corpus.documents) * source.arguments["draws"]
    _warn_if_long(arguments, targets, question.search)
    return run_posterior(source, question, arguments.out, execution, inputs.corpus)


def _sample_method(
    arguments: argparse.Namespace, inputs: Inputs, question: Question, execution: Execution
) -> Bounds:
    from topicbounds.workflows.likelihood import run_sample

    start: Any = inputs.model
    if inputs.corpus is None:
        raise InputError("The sample method fits the counts, so it needs them as INPUT.")
    fitting = start is None and arguments.starts == "posterior"
    ignored = ("draws",) if fitting else (*FIT_OPTIONS, "draws")
    note_ignored(arguments, ignored, "The sample method takes one start a restart")
    n_topics = required_topics(arguments) if start is None else arguments.topics
    if fitting:
        start = read_fit_plan(arguments, inputs.corpus)
    elif isinstance(start, tb.Posterior) and arguments.starts != "posterior":
        start = start.mean()
    return run_sample(inputs.corpus, n_topics, start, question, arguments.out, execution)


def _search(arguments: argparse.Namespace) -> Any:
    name = arguments.search or ("direct" if arguments.restarts is None else "restarts")
    if name == "restarts":
        return read_restarts(arguments)
    note_ignored(arguments, RESTART_OPTIONS, f"The search is {name}")
    return tb.Direct() if name == "direct" else tb.Walk()


def _supplied(arguments: argparse.Namespace, model: Any) -> Any:
    """The user's own fit, or draws around it where they are asked for and it has a posterior."""
    fit = model.mean() if isinstance(model, tb.Posterior) else model
    if arguments.topics not in (None, len(fit.topics)):
        raise InputError(
            f"{arguments.model} has {len(fit.topics)} topics, not {arguments.topics}. Leave out "
            "--topics."
        )
    note_ignored(arguments, FIT_OPTIONS, "The model is fitted already")
    if not isinstance(model, tb.Posterior):
        note_ignored(arguments, ("draws",), "The model is a point estimate")
    elif arguments.draws is None and not arguments.prior and model.own_fit:
        tell("Note", ["This is the range at your fit. Add --draws 200 for its posterior draws."])
    else:
        draws = model.draws if arguments.draws is None else arguments.draws
        if draws > model.draws and not _has_more_draws(model):
            raise InputError(
                f"{arguments.model} holds {model.draws} draws, and no more can be made from "
                "them. Ask for fewer --draws, or fit again with more."
            )
        return replace(model, draws=draws, seed=arguments.seed)
    return fit


def _has_more_draws(posterior: Posterior) -> bool:
    """A chain's states and a run's stored draws are each good for one."""
    from topicbounds.core.posterior import PointFit

    return posterior.settings["method"] != "gibbs" and not isinstance(posterior.fits[0], PointFit)


def _warn_if_long(arguments: argparse.Namespace, documents_by_draws: int, search: Any) -> None:
    every_document = not (arguments.regress or arguments.statistic or arguments.focus)
    if every_document and search.name == "direct" and documents_by_draws > MANY_SEARCHES:
        tell(
            "Note",
            [
                f"With no --regress or --focus, every document's index is optimised: "
                f"{2 * documents_by_draws:,} searches. Fewer --draws, or a --focus, is quicker."
            ],
        )
