"""``topicbounds fit``: fit the topics once, and keep the fits for any number of questions."""

from __future__ import annotations

import argparse
import shlex
from typing import TYPE_CHECKING

from topicbounds.cli.inputs import add_input_options, read_inputs
from topicbounds.cli.modelling import add_fit_options, read_fit_plan
from topicbounds.cli.running import add_running_options, open_execution
from topicbounds.cli.terminal import tell
from topicbounds.core.errors import InputError

if TYPE_CHECKING:
    from topicbounds.core.posterior import Posterior


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--where", metavar="FILTER", help='fit only these documents, such as "year < 2001"'
    )
    add_running_options(parser)
    add_fit_options(parser)
    add_input_options(parser, model=False)


def execute(arguments: argparse.Namespace) -> None:
    from topicbounds.core.subsets import filtered, without_unused_terms
    from topicbounds.fit.prior import prior_warnings
    from topicbounds.fit.usage import dead_topic_warnings
    from topicbounds.results.text import wrapped
    from topicbounds.workflows.fit import save_fits

    if arguments.topics is None:
        raise InputError("Give the number of topics with --topics.")
    corpus = read_inputs(arguments).corpus
    assert corpus is not None
    if arguments.where is not None:
        corpus = without_unused_terms(filtered(corpus, arguments.where))
    tell("Note", corpus.notes)
    with open_execution(arguments) as execution:
        posterior = save_fits(read_fit_plan(arguments, corpus), arguments.out, execution)
    print("\n".join(wrapped(f"{_size(posterior)} The best is {arguments.out / 'model.npz'}.")))
    dead = dead_topic_warnings(posterior.mean())
    tell("Warning", [*posterior.warnings, *dead, *prior_warnings(posterior, corpus.counts)])
    folder = shlex.quote(str(arguments.out))
    print(
        f"\nNext: topicbounds topics {folder}\n"
        f"      topicbounds audit --model {folder} --regress FORMULA --out DIR\n"
        f"      topicbounds run --model {folder} --regress FORMULA --out DIR"
    )


def _size(posterior: Posterior) -> str:
    import numpy as np

    from topicbounds.fit.prior import recorded_prior
    from topicbounds.results.wording import counted, number

    settings, priors = posterior.settings, []
    for name in ("alpha", "eta"):
        values = np.ravel(recorded_prior(posterior, name))
        ends = dict.fromkeys(number(each, 3) for each in (values.min(), values.max()))
        priors.append(f"{name} {' to '.join(ends)}{' (learnt)' * (f'learnt_{name}' in settings)}")
    kind = "Gibbs chain" if settings["method"] == "gibbs" else "variational fit"
    return (
        f"Saved {counted(len({fit.group for fit in posterior.fits}), kind)} of "
        f"{counted(settings['topics'], 'topic')} to {len(posterior.documents):,} documents and "
        f"{len(posterior.terms):,} terms, with {' and '.join(priors)}."
    )
