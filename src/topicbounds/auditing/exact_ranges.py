"""The two exact ranges of an audit, each a whole run that is kept inside its folder.

The reference model's is the step ``equivalent``. That at a posterior draw of our own fit widens the
overall interval: a mean has no zeros, so its range is wider than the truth's, and a user's model
with a sparse prior has a range that is narrower.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from topicbounds.auditing.equations import Equation
from topicbounds.auditing.matching import Matching
from topicbounds.auditing.stored import DRAW, EQUIVALENT
from topicbounds.core.arrays import Array
from topicbounds.core.driver import Execution
from topicbounds.core.model import Factorization
from topicbounds.identified_set.certificates.certify import ALL_ITEMS_UP_TO
from topicbounds.identified_set.certificates.measures import outer_range
from topicbounds.identified_set.certificates.region import enclose_fit
from topicbounds.identified_set.search.direct.search import Direct
from topicbounds.identified_set.search.job import Job
from topicbounds.identified_set.search.problem import Problem, goals_of
from topicbounds.statistics.measure import Measure
from topicbounds.store.folder import RunFolder, open_folder
from topicbounds.workflows.bounds import search_in
from topicbounds.workflows.pipeline import Question, publish

_ROUGH = Direct(gap=0.02, starts=1)  # a widening needs no more


def search_reference(
    folder: RunFolder,
    equations: Sequence[Equation],
    reference: Factorization,
    seed: int,
    execution: Execution,
) -> None:
    measures = [each.as_coefficients() for each in equations]
    _search(folder, EQUIVALENT, reference, measures, Direct(), seed, execution)


def search_draw(
    folder: RunFolder,
    equations: Sequence[Equation],
    draw: Factorization,
    seed: int,
    execution: Execution,
) -> None:
    """Search only for the coefficients that have no outer range, which is far cheaper."""
    region, measures = enclose_fit(draw), []
    for each in (equation.as_coefficients() for equation in equations):
        proved = np.isfinite(outer_range(each, region, each.focus).lower)
        proved &= len(each.items) <= ALL_ITEMS_UP_TO  # else a run certifies only what is in focus
        measures.append(replace(each, focus=tuple(np.array(each.focus)[~proved].tolist())))
    _search(folder, DRAW, draw, measures, _ROUGH, seed, execution)


def keep_their_names(
    equations: Sequence[Equation], reference: Array, topics: Array, matching: Matching
) -> list[Equation]:
    """Those whose keywords pick, among these K x V ``topics``, the partners of the reference's."""
    partners = np.where(matching.found, matching.partners, -1)
    return [
        each
        for each in equations
        if all(x.locate(topics) == partners[x.locate(reference)] for x in each.named_topics)
    ]


def _search(
    folder: RunFolder,
    name: str,
    model: Factorization,
    measures: Sequence[Measure],
    search: Direct,
    seed: int,
    execution: Execution,
) -> None:
    job = Job(model, search, Problem(tuple(measures), goals_of(measures)), seed, breakdowns=False)
    stage = "Searching the exact range" + " at a draw" * (name == DRAW)
    with open_folder(folder.path / "comparisons" / name) as inner:
        publish(
            inner, search_in(inner, job, Question((), search=search, seed=seed), execution, stage)
        )
