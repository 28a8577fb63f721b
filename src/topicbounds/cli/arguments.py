"""From flags to the library's objects: the inputs, the question, a fit's plan and where to run."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import topicbounds as tb
from topicbounds.cli import flags
from topicbounds.cli.count import read_texts
from topicbounds.cli.flags import flag, given, refuse, table_options, words_in
from topicbounds.cli.terminal import ProgressLine, tell
from topicbounds.core.errors import InputError
from topicbounds.core.model import Model, point_of
from topicbounds.core.pairing import numbering
from topicbounds.core.parallel import Execution, worker_count
from topicbounds.fit.runs import ANCHORS, RANDOM
from topicbounds.identified_set.restrictions import Restriction
from topicbounds.readers.files import decoding, reading
from topicbounds.readers.models.alignment import align, align_counted
from topicbounds.readers.texts import holds_texts
from topicbounds.statistics.binding import Request, as_statistic
from topicbounds.store.stored_run import stored_corpus
from topicbounds.workflows.pipeline import FitPlan

_CONNECT_SECONDS = 10


class Inputs(NamedTuple):
    """What was read. If there are both, they have the same labels."""

    corpus: tb.Corpus | None
    model: Model | None


def read_inputs(arguments: argparse.Namespace) -> Inputs:
    path, shares = arguments.model, arguments.shares
    if path is None and shares is not None:
        raise InputError("--shares needs --model: a table of topics, or MALLET's state file.")
    if path is None:
        return Inputs(read_corpus(arguments), None)
    if arguments.input is None:
        refuse([*flags.TEXT_OPTIONS, "format", "transpose"], arguments, "a model")
        options = table_options(arguments)
        model = tb.read_model(path, shares=shares, vocabulary=arguments.vocabulary, **options)
        return Inputs(stored_corpus(Path(path), model.labels), model)
    model = read_fitted(arguments)
    corpus = read_corpus(arguments, model)
    with reading(f"{arguments.input} and {path}"):
        try:
            return Inputs(*align_counted(corpus, model))
        except InputError as error:
            if stored_corpus(Path(path), model.labels) is None:
                raise
            remedy = "Or leave out INPUT, since the model's folder has its counts."
            raise InputError(f"{error} {remedy}", see=error.see) from None


def read_fitted(arguments: argparse.Namespace) -> Model:
    """The model that goes with an INPUT."""
    options = {"shares": arguments.shares, "encoding": arguments.encoding}
    model = tb.read_model(arguments.model, **options)
    # A model that numbers its terms does so by the vocabulary, whatever order the counts are in.
    if arguments.vocabulary is None or numbering(model.terms) is None:
        return model
    return tb.read_model(arguments.model, vocabulary=arguments.vocabulary, **options)


def read_corpus(arguments: argparse.Namespace, model: Model | None = None) -> tb.Corpus:
    if arguments.input is None:
        other = ", or a fitted model with --model" if hasattr(arguments, "model") else ""
        raise InputError(f"Give a file of counts or texts{other}.")
    with decoding(arguments.encoding):
        texts = arguments.text or (arguments.format is None and holds_texts(Path(arguments.input)))
    if texts:
        refuse(["format", "transpose"], arguments, "texts")
        return read_texts(arguments, model)
    refuse([*flags.TEXT_OPTIONS], arguments, "counts")
    options = given(arguments, "vocabulary", "format", "transpose")
    return tb.read_counts(arguments.input, **options, **table_options(arguments))


def read_statistics(arguments: argparse.Namespace) -> list[Request]:
    """Herfindahl's index, where nothing else is asked for."""
    options = {name: getattr(arguments, name) for name in flags.REGRESSION_OPTIONS}
    if not arguments.regress and (stated := [name for name, value in options.items() if value]):
        raise InputError(f"--{stated[0]} belongs to a regression. Give one with --regress.")
    options |= {"names": _names(arguments), "level": arguments.level}
    statistics: list[Request] = [tb.Regression(x, **options) for x in arguments.regress or ()]
    statistics += [as_statistic(each, options["names"]) for each in arguments.statistic or ()]
    return statistics or ["herfindahl"]


def read_fit_plan(arguments: argparse.Namespace, corpus: tb.Corpus) -> FitPlan:
    implied = (name for name, own in flags.ONLY_FOR.items() if given(arguments, *own))
    sampler = arguments.sampler or next(implied, "")
    for other in flags.ONLY_FOR.keys() - {sampler}:
        if wrong := list(given(arguments, *flags.ONLY_FOR[other])):
            raise InputError(f"{flag(wrong[0])} needs --sampler {other}.")
    options = given(arguments, *flags.FIT_OPTIONS, "draws", "seed")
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


def read_restrictions(arguments: argparse.Namespace) -> list[Restriction]:
    restrictions: list[Restriction] = [tb.Keywords(words_in(each)) for each in arguments.keywords]
    restrictions += [tb.DominantWords(words_in(each)) for each in arguments.dominant]
    for document, topic, lower, upper in arguments.share_bound:
        try:
            limits = {"lower": float(lower), "upper": float(upper)}
        except ValueError:
            raise InputError(
                f"--share-bound needs two numbers from 0 to 1, not {lower!r} and {upper!r}."
            ) from None
        named = _names(arguments).get(topic, _topic(topic))
        restrictions.append(tb.ShareBound(document, named, **limits))
    return restrictions


def _names(arguments: argparse.Namespace) -> dict[str, Any]:
    pairs = [each.partition("=") for each in arguments.name or ()]
    names = {label.strip(): _topic(words) for label, _, words in pairs}
    if len(names) < len(pairs) or not all(label.strip() and words for label, _, words in pairs):
        raise InputError("Write --name as LABEL=WORD,WORD, once for each label.")
    return names


def _topic(text: str) -> Any:
    return int(text) if text.strip().isdecimal() else words_in(text)


@contextmanager
def open_execution(arguments: argparse.Namespace) -> Iterator[Execution]:
    workers, progress = worker_count(arguments.workers), ProgressLine(arguments.quiet)
    if arguments.scheduler is None:
        yield Execution(workers, None, progress)
    else:
        with _connect(arguments.scheduler) as client:
            if not client.nthreads():
                tell("Note", ["The scheduler has no workers yet. The run starts when one joins."])
            yield Execution(workers, client, progress)


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--scheduler needs Dask. In the topicbounds folder, run: pip install '.[cluster]'"
        ) from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, "
            "and give the address that it prints."
        ) from None
