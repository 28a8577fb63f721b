"""The figures of an audit that do not belong to one fit, as ``steps.npz`` holds them.

Auditing and verifying both compute them here, from the same stored models.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from topicbounds.auditing.equations import Equation
from topicbounds.auditing.refits import CONSENSUS, Refitting, held_out_losses
from topicbounds.core.arrays import Array
from topicbounds.core.model import Factorization
from topicbounds.statistics.regression.estimates import Inference
from topicbounds.store.stored_run import StoredRun

OWN_MODEL, ADDED = "your model", "added"
TOP_WORDS = 8


@dataclass(frozen=True, eq=False)
class Roster:
    """The fits, an entry each: the refits, then the user's model if any, then the added fits."""

    starts: Array  # how each began, or that it is the user's
    sizes: Array  # its number of topics
    losses: Array  # held out, as a share of the best independent refit's gain; else NaN
    retained: Array

    @classmethod
    def of(
        cls, plan: Refitting, gains: Sequence[Array], given: Sequence[tuple[str, int]]
    ) -> "Roster":
        """``given`` has the kind and size of each fit of the user's, which is never dropped."""
        sizes = np.array([*plan.sizes, *(size for _, size in given)], dtype=np.int64)
        losses, retained = np.full(len(sizes), np.nan), np.ones(len(sizes), dtype=bool)
        if same := [at for at, size in enumerate(plan.sizes) if size == plan.n_topics]:
            losses[same], retained[same] = held_out_losses([gains[at] for at in same], plan.count)
        return cls(np.array([*plan.starts, *(kind for kind, _ in given)]), sizes, losses, retained)

    @property
    def best(self) -> int | None:
        """Our own best fit: the consensus, unless it predicts clearly worse than another."""
        compared = np.isfinite(self.losses)
        if len(chosen := np.flatnonzero((self.starts == CONSENSUS) & self.retained & compared)):
            return int(chosen[0])
        return int(np.nanargmin(self.losses)) if compared.any() else None

    @property
    def reference(self) -> int | None:
        return next(map(int, np.flatnonzero(self.starts == OWN_MODEL)), self.best)


@dataclass(frozen=True, eq=False)
class Steps:
    """A column for each coefficient in focus. NaN stands for a step that was not taken."""

    usual: Array  # estimate, lower and upper
    rounding: Array
    equivalent: Array  # estimate, lower and upper
    outer: Array  # the same, with the proved ends
    widening: Array  # 0, and how far the exact range at a draw reaches below and above
    top_words: Array  # K x TOP_WORDS, of the reference model

    @classmethod
    def of(
        cls,
        equations: Sequence[Equation],
        reference: Factorization,
        equivalent: StoredRun | None,
        draw: StoredRun | None,
    ) -> "Steps":
        """A coefficient that the ``draw`` lacks is widened by the reference model's range."""
        inner, outer = _ranges(equations, equivalent)
        widening = _offsets(inner, outer)
        at_draw = _offsets(*_ranges(equations, draw))
        factors = reference.shares, reference.topics
        return cls(
            usual=np.hstack([_usual(each, reference) for each in equations]),
            rounding=np.hstack([each.rounding(*factors)[list(each.focus)] for each in equations]),
            equivalent=inner,
            outer=outer,
            widening=np.where(np.isnan(at_draw), widening, at_draw),
            top_words=np.array(reference.top_words(TOP_WORDS)),
        )


def _usual(equation: Equation, model: Factorization) -> Array:
    common = {"name": "", "items": equation.items, "design": equation.design}
    ends = [Inference(**common, variance=equation.variance, side=side) for side in (-1, 1)]  # type: ignore[arg-type]
    factors = model.shares, model.topics
    return np.array(
        [[each.value(*factors, at) for at in equation.focus] for each in (equation, *ends)]
    )


def _ranges(equations: Sequence[Equation], run: StoredRun | None) -> tuple[Array, Array]:
    """The inner and the outer range, each 3 x coefficients, in a run at one model."""
    ranges = np.full((2, 3, sum(len(each.focus) for each in equations)), np.nan)
    if run is None:
        return ranges[0], ranges[1]
    record, first = next(run.summaries()), 0
    for each in equations:
        own, first = slice(first, first + len(each.focus)), first + len(each.focus)
        if each.key in run.offsets:
            rows = run.offsets[each.key] + np.array(each.focus)
            ranges[0, :, own] = [record[name][rows] for name in ("estimate", "lower", "upper")]
            ranges[1, :, own] = [
                record[x][rows] for x in ("estimate", "outer_lower", "outer_upper")
            ]
    return ranges[0], ranges[1]


def _offsets(inner: Array, outer: Array) -> Array:
    """The outer range where there is one, and else the inner, less the estimate."""
    return np.where(np.isfinite(outer).all(axis=0), outer, inner) - inner[0]
