"""``topicbounds fit``: fit the topics once, and keep the fits for any number of questions."""

import argparse
import shlex

import topicbounds as tb
from topicbounds.cli.inputs import add_input_options, read_inputs
from topicbounds.cli.modelling import FIT_OPTIONS, add_fit_options, read_fit_plan
from topicbounds.cli.running import add_running_options, given, open_execution
from topicbounds.cli.terminal import say, tell

WORKSPACE = (
    "This folder is your workspace: it keeps the ids, the word counts and every other column, so "
    "do not publish it. An audit's folder keeps only the columns that it uses."
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--where", metavar="FILTER", help='only these documents: "year < 2001"')
    parser.epilog = (
        "By default this saves an audit's refits and their consensus. With --fits 1, a stated "
        "prior or another option of a sampler, it saves that sampler's fits and the best of them."
    )
    add_running_options(parser)
    add_fit_options(parser)
    add_input_options(parser, model=False)


def execute(arguments: argparse.Namespace) -> None:
    from topicbounds.core.subsets import filtered, without_unused_terms
    from topicbounds.fit.number_of_topics import CHOSEN
    from topicbounds.fit.prior import prior_warnings
    from topicbounds.fit.usage import dead_topic_warnings
    from topicbounds.workflows.fit import save_ensemble, save_fits

    corpus = read_inputs(arguments).corpus
    assert corpus is not None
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


def _size(posterior: "tb.Posterior") -> str:
    import numpy as np

    from topicbounds.fit.prior import recorded_prior
    from topicbounds.results.wording import counted, number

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
