"""``topicbounds run``: from counts, texts or a fit to ranges."""

from __future__ import annotations

import argparse
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import topicbounds as tb
from topicbounds.cli.inputs import Inputs, add_input_options, read_inputs
from topicbounds.cli.means import add_means_options, open_means, show
from topicbounds.cli.modelling import (
    FIT_OPTIONS,
    RESTART_OPTIONS,
    add_fit_options,
    add_restart_options,
    note_ignored,
    read_fit_options,
    read_restarts,
    required_topics,
)
from topicbounds.cli.question import (
    add_question_options,
    add_restriction_options,
    read_restrictions,
    read_statistics,
)
from topicbounds.cli.terminal import tell
from topicbounds.errors import InputError

if TYPE_CHECKING:
    from topicbounds.results.bounds import Bounds
    from topicbounds.run.resources import Means

MANY_SEARCHES = 2_000


def configure(parser: argparse.ArgumentParser) -> None:
    add_means_options(parser)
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
    add("--device", default="cpu", metavar="cpu|cuda", help="where to search (default: cpu)")
    add("--prior", action="store_true", help="add the range under the prior alone")
    add_restart_options(parser, "120")
    add_restriction_options(parser)
    add_input_options(parser)


def execute(arguments: argparse.Namespace) -> None:
    statistics, restrictions = read_statistics(arguments), read_restrictions(arguments)
    inputs = read_inputs(arguments)
    tell("Note", getattr(inputs.model or inputs.corpus, "notes", ()))
    with open_means(arguments) as means:
        if arguments.method == "posterior":
            result = _posterior_method(arguments, inputs, statistics, restrictions, means)
        elif restrictions or arguments.prior or arguments.search in ("direct", "walk"):
            raise InputError(
                "The sample method uses restarts, and takes no restrictions or --prior. Leave "
                "those options out, or use --method posterior."
            )
        else:
            result = _sample_method(arguments, inputs, statistics, means)
    show(result, arguments.out)


def _posterior_method(
    arguments: argparse.Namespace, inputs: Inputs, statistics: Any, restrictions: Any, means: Means
) -> Bounds:
    from topicbounds.run.engine import require_usable
    from topicbounds.run.fitting import fit_in, rehearse
    from topicbounds.run.resources import require_device
    from topicbounds.store.folder import open_folder

    search = _search(arguments)
    require_device(arguments.device, search, means.executor)
    question = {"focus": arguments.focus, "restrictions": restrictions, "search": search}
    options = {
        **question,
        "seed": arguments.seed,
        "prior": arguments.prior,
        "level": arguments.level,
        "device": arguments.device,
    }
    note_ignored(arguments, ("starts",), "The method is not sample")
    if inputs.model is not None:
        source = _supplied(arguments, inputs.model)
        _warn_if_long(arguments, len(source.documents) * getattr(source, "draws", 1), search)
        return tb.bounds(source, statistics, **options, out=arguments.out, **vars(means))
    assert inputs.corpus is not None
    sampler, fit = read_fit_options(arguments, inputs.corpus)
    draws = fit.get("draws", 200)
    require_usable(search, arguments.seed, arguments.level, bool(restrictions))
    rehearse(
        inputs.corpus, fit["topics"], statistics, **question, draws=draws, workers=means.workers
    )
    _warn_if_long(arguments, len(inputs.corpus.documents) * draws, search)
    with open_folder(arguments.out) as folder:
        posterior = fit_in(folder, "posterior", inputs.corpus, sampler, fit, means)
        return tb.bounds(posterior, statistics, **options, out=folder, **vars(means))


def _sample_method(
    arguments: argparse.Namespace, inputs: Inputs, statistics: Any, means: Means
) -> Bounds:
    from topicbounds.run.fitting import fit_in, rehearse
    from topicbounds.run.resources import require_device
    from topicbounds.store.folder import open_folder

    corpus, start, search = inputs.corpus, inputs.model, read_restarts(arguments)
    if corpus is None:
        raise InputError("The sample method fits the counts, so it needs them as INPUT.")
    require_device(arguments.device, search, means.executor)
    fitting = start is None and arguments.starts == "posterior"
    note_ignored(
        arguments,
        ("draws",) if fitting else (*FIT_OPTIONS, "draws"),
        "The sample method takes one start a restart",
    )
    if start is None:
        rehearse(
            corpus,
            required_topics(arguments),
            statistics,
            focus=arguments.focus,
            restrictions=(),
            search=search,
            draws=1,
            workers=means.workers,
        )
    with open_folder(arguments.out) as folder:
        if fitting:
            sampler, fit = read_fit_options(arguments, corpus)
            start = fit_in(folder, "sample", corpus, sampler, fit | {"draws": search.count}, means)
        elif isinstance(start, tb.Posterior) and arguments.starts != "posterior":
            start = start.mean()
        return tb.sample_bounds(
            corpus,
            statistics,
            topics=arguments.topics,
            start=start,
            search=search,
            seed=arguments.seed,
            focus=arguments.focus,
            device=arguments.device,
            out=folder,
            **vars(means),
        )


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
    elif arguments.draws is None and not arguments.prior:
        tell("Note", ["This is the range at your fit. Add --draws 200 for its posterior draws."])
    else:
        return replace(
            model,
            draws=model.draws if arguments.draws is None else arguments.draws,
            seed=arguments.seed,
        )
    return fit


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
