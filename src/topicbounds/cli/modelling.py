"""The options that say how to fit the model and search it."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import topicbounds as tb
from topicbounds.cli.inputs import read_inputs
from topicbounds.cli.question import read_statistics, words_in
from topicbounds.cli.running import given
from topicbounds.cli.terminal import tell
from topicbounds.core.errors import InputError

if TYPE_CHECKING:
    from topicbounds.workflows.pipeline import FitPlan, Question

_ONLY_FOR = {
    "variational": ("tolerance", "max_iterations", "online_steps", "batch_size"),
    "gibbs": ("burn_in", "thin"),
}
FIT_OPTIONS = ("alpha", "eta", "sampler", "fits", "start", *chain(*_ONLY_FOR.values()))
DRAWING = (*FIT_OPTIONS, "draws")
RESTART_OPTIONS = ("restarts", "epsilon", "delta", "no_extrapolation", "restart_iterations")


def add_fit_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the topic model").add_argument
    add("--topics", type=int, metavar="K", help="the number of topics")
    add_prior_options(add, "200; with --model, none")
    default = "(default: gibbs, or variational for a stated alpha)"
    add("--sampler", choices=tuple(_ONLY_FOR), help=default)
    add("--tolerance", type=float, metavar="T", help="relative change of the bound (default: 1e-7)")
    add("--max-iterations", type=int, metavar="N", help="of a variational fit")
    add("--online-steps", type=int, metavar="N", help="take Hoffman's online steps instead")
    add("--batch-size", type=int, metavar="N", help="documents an online step (default: all)")
    default = "(default: anchors, or random for a stated alpha)"
    add("--start", metavar="anchors|random|FILE", help=f"the first topics {default}")
    add("--burn-in", type=int, metavar="N", help="Gibbs sweeps to discard")
    add("--thin", type=int, metavar="N", help="Gibbs sweeps between draws")


def add_prior_options(add: Callable[..., object], draws: str, several: bool = False) -> None:
    """With ``several``, each prior is a list."""
    kind, more = (listed(prior), ",...") if several else (prior, "")
    eta = "the topics' prior (default: learn, or 0.1 beside a stated alpha)"
    fits = "Gibbs chains (default: 4), or for a stated alpha variational fits (8)"
    add("--alpha", type=kind, metavar=f"A|learn{more}", help="the shares' prior (default: learn)")
    add("--eta", type=kind, metavar=f"E|learn{more}", help=eta)
    add("--draws", type=int, metavar="J", help=f"posterior draws (default: {draws})")
    add("--fits", type=int, metavar="N", help=fits)


def listed(kind: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    def numbers_with_commas(text: str) -> list[Any]:  # argparse quotes this name in its error
        return [kind(word) for word in words_in(text)]

    return numbers_with_commas


def require_question(arguments: argparse.Namespace, verb: str) -> None:
    if not (arguments.regress or arguments.statistic or arguments.focus):
        raise InputError(f"Say what to {verb}, with --regress, --statistic or --focus.")


def read_comparison(arguments: argparse.Namespace) -> tuple[tb.Corpus, Question, dict[str, Any]]:
    """For commands that compare fits: the counts, the question and the options of the fits."""
    from topicbounds.workflows.pipeline import Question

    require_question(arguments, "compare")
    statistics, corpus = read_statistics(arguments), read_inputs(arguments).corpus
    assert corpus is not None
    tell("Note", corpus.notes)
    question = Question(statistics, **given(arguments, "focus", "seed", "level"))
    return corpus, question, given(arguments, "alpha", "eta", "draws", "fits", "seed")


def prior(text: str) -> float | str:
    try:
        return text if text == "learn" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"give a number or 'learn', not {text!r}") from None


def add_restart_options(parser: argparse.ArgumentParser, default: str) -> None:
    add = parser.add_argument_group("restarts").add_argument
    add("--restarts", type=int, metavar="M", help=f"how many (default: {default})")
    add("--epsilon", type=float, help="the share of further restarts that may fall outside")
    add("--delta", type=float, help="the chance that more do (both 0.0588: 120 restarts)")
    add("--no-extrapolation", action="store_const", const=True, help="use the paper's updates")
    add("--restart-iterations", type=int, metavar="N", help="the most that a restart may take")


def read_restarts(arguments: argparse.Namespace, **defaults: Any) -> tb.Restarts:
    options = given(arguments, "restarts", "epsilon", "delta")
    options["extrapolate"] = not arguments.no_extrapolation
    if options.keys() & {"epsilon", "delta"}:
        defaults.pop("restarts", None)
    return tb.Restarts(**defaults | options, max_iterations=arguments.restart_iterations)


def read_fit_plan(arguments: argparse.Namespace, corpus: tb.Corpus) -> FitPlan:
    from topicbounds.core.posterior import point_of
    from topicbounds.fit.starts import ANCHORS, RANDOM
    from topicbounds.readers.files import reading
    from topicbounds.readers.models.alignment import align
    from topicbounds.workflows.pipeline import FitPlan

    implied = (name for name, own in _ONLY_FOR.items() if given(arguments, *own))
    sampler = arguments.sampler or next(implied, "")
    for other in _ONLY_FOR.keys() - {sampler}:
        if wrong := list(given(arguments, *_ONLY_FOR[other])):
            raise InputError(f"{_flag(wrong[0])} needs --sampler {other}.")
    options = given(arguments, *FIT_OPTIONS, "draws", "seed")
    options.pop("sampler", None)
    if (start := arguments.start) and (start not in (ANCHORS, RANDOM) or Path(start).is_file()):
        model = tb.read_model(start)
        with reading(start):
            aligned, model = align(corpus, model)
        if (aligned.documents, aligned.terms) != (corpus.documents, corpus.terms):
            raise InputError(f"{start} is not a fit to these counts. Leave out --start.")
        options["start"] = point_of(model)
    return FitPlan(corpus, required_topics(arguments), sampler, options)


def required_topics(arguments: argparse.Namespace) -> int:
    if arguments.topics is None:
        raise InputError("Give the number of topics with --topics, or your own fit with --model.")
    return arguments.topics


def note_ignored(arguments: argparse.Namespace, names: tuple[str, ...], reason: str) -> None:
    if flags := [_flag(name) for name in given(arguments, *names)]:
        tell("Note", [f"{reason}, so these have no effect: {', '.join(flags)}."])


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
