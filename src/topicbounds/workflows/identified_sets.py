"""The two identified sets of an audit, each a whole run that is kept inside its folder.

The reference model's is the step ``equivalent``. That at a posterior draw of our own fit widens the
overall interval: a mean has no zeros, so its range is wider than the truth's, and a user's model
with a sparse prior has a range that is narrower.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.driver import Execution
from topicbounds.core.labels import Labels
from topicbounds.core.model import Factorization
from topicbounds.corrections.estimation import Estimation
from topicbounds.corrections.regressions import CONTRAST, JUDGED, PREDICTION, AuditedRegression
from topicbounds.fit.ensemble import JointDraw
from topicbounds.identified_set.certificates.certify import ALL_ITEMS_UP_TO
from topicbounds.identified_set.certificates.measures import outer_range
from topicbounds.identified_set.certificates.region import enclose_fit
from topicbounds.identified_set.search.direct.search import Direct
from topicbounds.identified_set.search.job import Job
from topicbounds.identified_set.search.problem import Problem, goals_of
from topicbounds.statistics.measure import Measure
from topicbounds.store.folder import RunFolder, open_folder
from topicbounds.store.stored_audit import DRAW, EQUIVALENT
from topicbounds.store.stored_run import StoredRun
from topicbounds.workflows.bounds import search_in
from topicbounds.workflows.pipeline import Question, publish

MOST_WORK = 2e10  # coefficients times (D + V) K^2, which would take a quarter of an hour
_ROUGH = Direct(gap=0.02, starts=1)  # a widening needs no more
_FINE = Direct(gap=0.01, starts=1)


def is_affordable(regressions: Sequence[AuditedRegression], model: Factorization) -> bool:
    (n_topics, terms), own = model.topics.shape, (x for x in regressions if not x.frame)
    count = sum(target.role in JUDGED for each in own for target in each.targets)
    return max(count, 8) * (len(model.shares) + terms) * n_topics**2 <= MOST_WORK


def search_reference(
    folder: RunFolder,
    regressions: Sequence[AuditedRegression],
    reference: Factorization,
    seed: int,
    execution: Execution,
) -> None:
    measures = [x for each in regressions if not each.frame for x in each.measures((CONTRAST,))]
    _search(folder, EQUIVALENT, reference, measures, _FINE, seed, execution)


def search_draw(
    folder: RunFolder,
    estimation: Estimation,
    joint: JointDraw,
    labels: Labels,
    execution: Execution,
) -> bool:
    """Search only for what has no outer range, which is far cheaper. False if there is nothing.

    A regression is left out if its keywords pick other topics here than its own topics' partners,
    which are found among the mean topics that the draw scatters about.
    """
    draw = Factorization.trusted(joint.shares, joint.member.draws[0], labels)
    region, measures = enclose_fit(draw), []
    for regression, names, _ in estimation.cases(joint.member.topics)[0].values():
        if all(x.locate(draw.topics) == x.locate(names) for x in regression.named_topics):
            for each in regression.measures((CONTRAST, PREDICTION)):
                proved = np.isfinite(outer_range(each, region, each.focus).lower)
                if len(each.items) > ALL_ITEMS_UP_TO:  # a run then certifies only what is in focus
                    proved[:] = False
                open_items = np.array(each.focus, dtype=int)[~proved]
                measures.append(replace(each, focus=tuple(open_items.tolist())))
    if measures:
        _search(folder, DRAW, draw, measures, _ROUGH, estimation.seed, execution)
    return bool(measures)


def ranges_in(run: StoredRun | None, regressions: Sequence[AuditedRegression]) -> Array:
    """The inner and the outer range (2 x targets x 3) in a run at one model; NaN if it has none."""
    targets = [(each, target) for each in regressions for target in each.targets]
    ranges = np.full((2, len(targets), 3), np.nan)
    if run is None:
        return ranges
    record, measures = next(run.summaries()), {each.key: each for each in run.measures}
    for at, (regression, target) in enumerate(targets):
        key = regression.key
        key = (
            key.replace("coefficient", "combination")
            if target.role in (CONTRAST, PREDICTION)
            else key
        )
        if key in measures and target.name in measures[key].items:
            row = run.offsets[key] + measures[key].items.index(target.name)
            ranges[0, at] = [record[x][row] for x in ("estimate", "lower", "upper")]
            ranges[1, at] = [record[x][row] for x in ("estimate", "outer_lower", "outer_upper")]
    return ranges


def offsets(ranges: Array) -> Array:
    """The outer range where there is one, and else the inner, less the estimate."""
    inner, outer = ranges
    return np.where(np.isfinite(outer).all(axis=1, keepdims=True), outer, inner) - inner[:, :1]


def _search(
    folder: RunFolder,
    name: str,
    model: Factorization,
    measures: Sequence[Measure],
    search: Direct,
    seed: int,
    execution: Execution,
) -> None:
    job = Job(
        model, search, Problem(tuple(measures), goals_of(measures)), seed, enclosure_only=True
    )
    stage = "Searching the identified set" + " at a draw" * (name == DRAW)
    with open_folder(folder.path / "comparisons" / name) as inner:
        publish(
            inner, search_in(inner, job, Question((), search=search, seed=seed), execution, stage)
        )
