"""What the anchor assumption does to a range: none, anchors imposed, and the Anchor-Bayes point."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from topicbounds.core.arrays import Array
from topicbounds.core.driver import Execution
from topicbounds.core.model import Factorization
from topicbounds.fit.anchors.estimator import fit_anchors
from topicbounds.fit.anchors.result import AnchorFit
from topicbounds.fit.starts import RANDOM
from topicbounds.identified_set.restrictions import DominantWords, bind_restrictions
from topicbounds.identified_set.search.tally import all_values
from topicbounds.results.bounds import Bounds
from topicbounds.results.draws import Draws
from topicbounds.results.inference import mean_over_draws
from topicbounds.results.narrative import spoken_of
from topicbounds.results.wording import interval, number, percent
from topicbounds.store.manifest import identify_method
from topicbounds.workflows.bounds import compare, job_for, search_in, under
from topicbounds.workflows.pipeline import FitPlan, Out, Question, fitted, publish, validate_for


@dataclass(frozen=True, eq=False)
class AnchorComparison:
    result: Bounds  # with no assumption
    table: pd.DataFrame  # the three answers for each item in focus
    fit: AnchorFit
    dominance: Array  # the share of each anchor in its likeliest topic, in the first fit
    level: float  # the share that it was required to have

    def summary(self) -> str:
        lines = [
            f"Anchors: {', '.join(self.fit.anchors)}",
            f"In the first fit, {(self.dominance >= self.level).sum()} of {len(self.dominance)} "
            f"have {self.level:.0%} of their probability in one topic; the least has "
            f"{self.dominance.min():.0%}.",
        ]
        for row in self.table.join(spoken_of(self.result.rows)["name"], how="inner").itertuples():
            lines += [
                f"\n{row.name}\n  no assumption       {interval(row.lower, row.upper)}",
                f"  anchors imposed     {_imposed(row)}",
                f"  Anchor-Bayes point  {number(row.anchor_bayes)}",
            ]
        caveat = "The point comes from other word probabilities, so it can lie outside both ranges."
        return "\n".join([*lines, "", caveat])


def compare_with_anchors(
    plan: FitPlan,
    anchors: Sequence[str] | None,
    dominance: float,
    question: Question,
    out: Out,
    execution: Execution,
) -> AnchorComparison:
    """Exact anchors almost never hold at a draw, so they are imposed as dominant words.

    The run under them is kept in ``comparisons/anchored``, and has no range at draws where they
    cannot hold. The fits begin at random: from the anchors they would keep them.
    """
    plan = plan.with_options(start=RANDOM)
    trial = replace(question, restrictions=[DominantWords(plan.corpus.terms[0], level=dominance)])
    validate_for(plan.corpus, plan.n_topics, 1, trial, execution)
    fit = fit_anchors(plan.corpus, plan.n_topics, anchors=anchors, seed=question.seed)
    rules = bind_restrictions([DominantWords(fit.anchors, level=dominance)], fit.model)
    with fitted(plan, question, out, execution) as (folder, posterior):
        folder.require_nothing_lost(question.level, ["anchored"])
        folder.claim(identify_method("posterior", dominance=dominance))
        job = job_for(posterior, question)
        outcome = search_in(folder, job, question, execution, "Searching")
        anchored = compare(folder, "anchored", under(job, rules), question, execution)
        point = all_values(job.problem.measures, fit.model.shares, fit.model.topics)
        result = publish(
            folder,
            replace(outcome, comparisons=("anchored",)),
            lambda free: {"anchored.csv": _side_by_side(free, anchored, point)},
        )
    table = _side_by_side(result, anchored, point)
    return AnchorComparison(
        result, table, fit, _dominance(posterior.mean(), fit.anchors), dominance
    )


def _imposed(row: Any) -> str:
    if not row.anchors_hold:
        return "the fit contradicts them: no factorization that meets them was found"
    ends = interval(row.anchored_lower, row.anchored_upper)
    if row.anchors_hold == 1:
        return f"{ends}; they can hold at every draw"
    return (
        f"{ends}, in the {percent(row.anchors_hold)} of draws where they were found to hold\n"
        f"    those draws alone {interval(row.lower_where_held, row.upper_where_held)}, with no "
        "assumption"
    )


def _side_by_side(result: Bounds, anchored: Bounds, point: Array) -> pd.DataFrame:
    rows, free, imposed = result.rows, result.found, anchored.found
    assert isinstance(free, Draws) and isinstance(imposed, Draws)
    held = imposed.feasible.astype(bool)
    return rows[["statistic", "item", "estimate", "lower", "upper"]].assign(
        anchored_lower=mean_over_draws(imposed.lower),
        anchored_upper=mean_over_draws(imposed.upper),
        anchors_hold=held.mean(),
        lower_where_held=mean_over_draws(free.lower[held]),
        upper_where_held=mean_over_draws(free.upper[held]),
        anchor_bayes=point,
    )[rows["focus"]]


def _dominance(model: Factorization, anchors: Sequence[str]) -> Array:
    columns = model.topics[:, [model.terms.index(word) for word in anchors]]
    return columns.max(axis=0) / columns.sum(axis=0)
