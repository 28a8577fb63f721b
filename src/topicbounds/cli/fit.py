"""``fit`` and ``score``, which each save a model in a workspace for any number of questions."""

import argparse
import shlex

import numpy as np

import topicbounds as tb
from topicbounds.cli.arguments import open_execution, read_corpus, read_fit_plan, read_fitted
from topicbounds.cli.flags import FIT_OPTIONS, given
from topicbounds.cli.terminal import say, tell
from topicbounds.core.corpus import filtered, without_unused_terms
from topicbounds.core.errors import InputError
from topicbounds.fit.number_of_topics import CHOSEN
from topicbounds.fit.priors import recorded_prior
from topicbounds.fit.usage import dead_topic_warnings
from topicbounds.readers.files import reading
from topicbounds.results.wording import counted, number
from topicbounds.workflows.bias import prior_warnings
from topicbounds.workflows.fit import save_ensemble, save_fits, save_model
from topicbounds.workflows.score import score_corpus, unknown_share

WORKSPACE = (
    "This folder is your workspace: it keeps the ids, the word counts and every other column, so "
    "do not publish it. An audit's folder keeps only the columns that it uses."
)
_MOSTLY_UNKNOWN = (
    "Most words are not among the model's terms, so the shares rest on few. Check that the "
    "documents are of the model's kind, and were counted alike."
)


def fit(arguments: argparse.Namespace) -> None:
    corpus = read_corpus(arguments)
    if arguments.where is not None:
        corpus = without_unused_terms(filtered(corpus, arguments.where))
    tell("Note", corpus.notes)
    stated = given(arguments, *FIT_OPTIONS).keys() - {"fits"}
    with open_execution(arguments) as execution:
        if stated or 1 in (arguments.fits, arguments.topics):
            posterior = save_fits(read_fit_plan(arguments, corpus), arguments.out, execution)
            model = "The best"
        else:
            options = given(arguments, "topics", "fits", "draws", "seed")
            posterior = save_ensemble(corpus, arguments.out, execution, **options)
            model = "Their consensus"
    chosen = filter(None, [posterior.settings.get(CHOSEN)])
    say(f"{_size(posterior)} {model} is {arguments.out / 'model.npz'}.", *chosen, WORKSPACE)
    dead = dead_topic_warnings(posterior.mean())
    tell("Warning", [*posterior.warnings, *dead, *prior_warnings(posterior, corpus.counts)])
    folder = shlex.quote(str(arguments.out))
    print(
        f"\nNext: topicbounds topics {folder}\n"
        f"      topicbounds audit --model {folder} --regress FORMULA --out DIR\n"
        f"      topicbounds run --model {folder} --regress FORMULA --out DIR"
    )


def _size(posterior: tb.Posterior) -> str:
    settings, priors = posterior.settings, []
    for name in ("alpha", "eta"):
        values = np.ravel(recorded_prior(posterior, name))
        ends = dict.fromkeys(number(each, 3) for each in (values.min(), values.max()))
        priors.append(f"{name} {' to '.join(ends)}{' (learnt)' * (f'learnt_{name}' in settings)}")
    kind = "variational fit" if settings["method"] == "variational" else "Gibbs chain"
    return (
        f"Saved {counted(len({fit.group for fit in posterior.fits}), kind)} of "
        f"{counted(settings['topics'], 'topic')} to {len(posterior.documents):,} documents and "
        f"{len(posterior.terms):,} terms, with {' and '.join(priors)}."
    )


def score(arguments: argparse.Namespace) -> None:
    if arguments.input is None or arguments.model is None:
        raise InputError("Give the new counts or texts, and a fitted model with --model.")
    model = read_fitted(arguments)
    corpus = read_corpus(arguments, model)
    if arguments.where is not None:
        corpus = filtered(corpus, arguments.where)
    with reading(f"{arguments.input} and {arguments.model}"):
        scored, known = score_corpus(model, corpus, arguments.alpha)
    save_model(scored, known, arguments.out)
    tell("Note", scored.notes)
    tell("Warning", [_MOSTLY_UNKNOWN] * bool(unknown_share(corpus, known) > 1 / 2))
    scores = f"Scored {len(scored.documents):,} documents under {len(scored.topics)} topics."
    print(f"{scores} Their shares are in {arguments.out / 'shares.csv'} and model.npz.")
    say(WORKSPACE, "")
    folder = shlex.quote(str(arguments.out))
    print(f"Next: topicbounds audit --model {folder} --regress FORMULA --out DIR")
