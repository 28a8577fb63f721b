"""The direct search: optimise each statistic over the exact factorizations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice, permutations

import numpy as np

from topicbounds.core.arrays import Array
from topicbounds.core.errors import require_count, require_fraction
from topicbounds.core.evidence import DIRECT, EXACT, POOLED, WALK, Found
from topicbounds.core.model import Factorization, Witness
from topicbounds.core.parallel import run_tasks
from topicbounds.identified_set.certificates import two_topics
from topicbounds.identified_set.certificates.certificate import Goal
from topicbounds.identified_set.search.direct.barrier_path import BarrierPoint, Objective
from topicbounds.identified_set.search.direct.constraints import Constraints, enforcing, holding
from topicbounds.identified_set.search.problem import Problem, Search
from topicbounds.identified_set.search.walk import Walk
from topicbounds.kernels.mixing import quadratic_form
from topicbounds.statistics.measure import Measure

# With two topics, every item is solved, in focus or not, up to this many items a statistic.
SOLVE_ALL_UP_TO = 2_000
SMALL = 1e5  # (D + V) K^2 up to which extra accuracy and extra starts are nearly free
LOCAL_WEIGHTS = (0.3, 0.03)  # of the first weight: low enough not to slide back to the centre
_STEP = 1e-7
_CLEARANCE = 0.005  # aim this far inside the constraints, so as to arrive strictly inside


@dataclass(frozen=True, kw_only=True)
class Direct(Search):
    """The default search: optimise each end of each item over the exact factorizations.

    It is a log-barrier interior-point method over the K x K mixing matrix. Every end has an exact
    witness, so the range lies inside the identified set. With two topics, a statistic that is
    quadratic in the shares is solved exactly.

    gap: the share of an end's distance from the centre of the set that a search may leave
        unclaimed, between 0 and 1.
    starts: how many paths to follow to each end, one from the centre and the others from the best
        points of a random walk. By default it is 3 for small problems and 1 for others.
    numerical_up_to: a function with no gradient gets numerical derivatives with at most this many
        topics, and the walk with more.
    """

    name = DIRECT.label
    witnesses = "exact"
    gap: float = 3.2e-3
    starts: int | None = None
    numerical_up_to: int = 10

    def __post_init__(self) -> None:
        require_fraction("The gap", self.gap)
        require_count("The number of starts", 1 if self.starts is None else self.starts)
        require_count("numerical_up_to", self.numerical_up_to, least=0)

    def explore(
        self, target: Factorization, problem: Problem, rng: np.random.Generator
    ) -> Iterator[Witness]:
        """Yield a witness for each of the problem's goals; none if its rules cannot be met."""
        feasible = feasible_start(target, problem)
        if feasible is None:
            return
        starts_rng, walking_rng = rng.spawn(2)
        goals = list(problem.goals)
        if problem.rules:
            yield Witness.mixed(target.shares, target.topics, feasible.mixing)
        elif len(target.topics) == 2 and (corners := two_topics.corners(target)) is not None:
            for measure in problem.measures:
                every = range(len(measure.items))
                items = every if len(every) <= SOLVE_ALL_UP_TO else measure.focus
                if measure.quadratic and items:
                    yield from two_topics.solve(target, corners, measure, items)
            goals = [goal for goal in goals if not goal.measure.quadratic]
        optimised = [goal for goal in goals if self.climbs(goal.measure, len(target.topics))]
        if len(optimised) < len(goals):
            yield from Walk().wander(target, feasible.centre().mixing, walking_rng)
        if optimised:
            yield from self._optimise_all(target, feasible, optimised, problem.threads, starts_rng)

    def how_found(self, measure: Measure, n_topics: int, unrestricted_full_rank: bool) -> Found:
        """The labels of a measure's rows."""
        if not self.climbs(measure, n_topics):
            return Found(WALK.label, POOLED.label)
        if n_topics == 2 and unrestricted_full_rank and measure.quadratic:
            every = len(measure.items) <= max(SOLVE_ALL_UP_TO, len(measure.focus))
            return Found(EXACT.label, (EXACT if every else POOLED).label)
        return Found(self.name, POOLED.label, "analytic" if measure.differentiable else "numerical")

    def climbs(self, measure: Measure, topics: int) -> bool:
        return measure.differentiable or topics <= self.numerical_up_to

    def _optimise_all(
        self,
        target: Factorization,
        feasible: BarrierPoint,
        goals: Sequence[Goal],
        threads: int,
        rng: np.random.Generator,
    ) -> Iterator[Witness]:
        """Goals that hold the same names in place share one centre, and all share one walk."""
        small = (len(target.shares) + len(target.terms)) * len(target.topics) ** 2 <= SMALL
        starts, gap = self.starts or (3 if small else 1), self.gap / (6 if small else 1)
        centres, rules = _centres(goals, feasible), feasible.constraints
        walk = Walk(sweeps=240 if small else 40, thin=2).wander(target, feasible.mixing, rng)
        walk = walk if starts > 1 else iter(())
        visited = [each for each in walk if (rules.slacks(each.shares, each.topics) > 0).all()]

        def optimise(index: int) -> Witness:
            goal, centre = goals[index], centres[index]
            objective = objective_for(goal, centre)
            weight = centre.first_weight(objective)
            ends = [centre.follow_path(objective, weight, gap)]
            further = islice(_best_starts(visited, goal, rules), starts - 1)
            for start, part in zip(further, cycle(LOCAL_WEIGHTS)):
                ends.append(start.follow_path(objective_for(goal, start), part * weight, gap))
            values = [goal(end.shares, end.topics) for end, _ in ends]
            best, finished = ends[np.nan_to_num(values, nan=-np.inf).argmax()]
            witness = _last_defined(target, best, goal)
            return replace(witness, diagnostics={"converged": float(finished)})

        tasks = run_tasks(optimise, range(len(goals)), workers=threads, ordered=True)
        yield from (witness for _, witness in tasks)


def feasible_start(target: Factorization, problem: Problem) -> BarrierPoint | None:
    """Phase I: a factorization strictly inside the restrictions, or None if none was found."""
    start = BarrierPoint(target.shares, target.topics, np.eye(len(target.topics)), Constraints())
    constraints = enforcing(problem.rules, target.topics)
    if not start.satisfies(constraints):
        scales = constraints.scales(target.shares, target.topics)
        objective, centre = FeasibilityObjective(constraints, scales), start.centre()
        start, _ = centre.follow_path(
            objective, centre.first_weight(objective), 1e-4, lambda at: at.satisfies(constraints)
        )
    return start.under(constraints) if start.satisfies(constraints) else None


def _centres(goals: Sequence[Goal], feasible: BarrierPoint) -> list[BarrierPoint]:
    """For each goal, the centre of the part of the set in which its names stay put.

    Names seldom move the centre far, so they share the long way to it from the boundary.
    """
    keys = [frozenset(x.keywords.tobytes() for x in goal.measure.named_topics) for goal in goals]
    centres: dict[frozenset[bytes], BarrierPoint] = {frozenset(): (common := feasible.centre())}
    for key, goal in zip(keys, goals, strict=True):
        if key not in centres:
            named = holding(goal.measure.named_topics, feasible.topics, feasible.constraints)
            centres[key] = (common if common.satisfies(named) else feasible).under(named).centre()
    return [centres[key] for key in keys]


def _best_starts(visited: list[Witness], goal: Goal, rules: Constraints) -> Iterator[BarrierPoint]:
    """The points of a walk at which the goal is defined, from its highest value down."""
    values = np.array([goal(each.shares, each.topics) for each in visited])
    for start in (visited[n] for n in np.argsort(-values) if np.isfinite(values[n])):
        named = holding(goal.measure.named_topics, start.topics, rules)
        yield BarrierPoint(start.shares, start.topics, np.asarray(start.mixing), named)


def _last_defined(target: Factorization, end: BarrierPoint, goal: Goal) -> Witness:
    """The witness of the last point on a path at which the goal is defined.

    A path can end so near a pole, such as t's at zero variance, that rounding crosses it.
    """
    for mixing in end.mixing, *end.history:
        witness = Witness.mixed(target.shares, target.topics, mixing)
        if np.isfinite(goal(witness.shares, witness.topics)):
            break
    return witness


@dataclass(frozen=True, eq=False)
class StatisticObjective(Objective):
    """One end of one item, as a function of D x K shares and K x V topics."""

    goal: Goal

    def __call__(self, shares: Array, topics: Array, inverse: Array) -> float:
        return self.goal(shares, topics)

    def gradient(self, shares: Array, topics: Array, inverse: Array) -> Array:
        if not self.goal.measure.differentiable:
            return self._numerical_gradient(shares, topics)
        by_shares, by_topics = self.goal.measure.gradient(shares, topics, self.goal.item)
        gradient = np.zeros_like(inverse) if by_shares is None else -(shares.T @ by_shares)
        if by_topics is not None:
            gradient += by_topics @ topics.T
        return self.goal.sign * gradient

    def _numerical_gradient(self, shares: Array, topics: Array) -> Array:
        """Forward differences along the K (K - 1) moves that mix one topic with another."""
        here, gradient = self.goal(shares, topics), np.zeros((len(topics), len(topics)))
        for i, j in permutations(range(len(topics)), 2):
            moved_shares, moved_topics = shares.copy(), topics.copy()
            moved_topics[i] += _STEP * (topics[j] - topics[i])
            shift = shares[:, i] * (_STEP / (1 - _STEP))
            moved_shares[:, i] += shift
            moved_shares[:, j] -= shift
            gradient[i, j] = (self.goal(moved_shares, moved_topics) - here) / _STEP
        return np.nan_to_num(gradient)


@dataclass(frozen=True, eq=False)
class QuadraticObjective(Objective):
    """``sum(M * (quadratic @ M + linear))``, for the inverse mixing M; all are K x K.

    Up to a constant, this is a share, a Herfindahl index or a dot similarity, or any weighted sum
    of one over the documents, such as a coefficient. It needs no pass over the documents.
    """

    quadratic: Array
    linear: Array

    def __call__(self, shares: Array, topics: Array, inverse: Array) -> float:
        return quadratic_form(self.quadratic, self.linear, inverse, np.empty((1, *inverse.shape)))

    def gradient(self, shares: Array, topics: Array, inverse: Array) -> Array:
        quadratic_form(self.quadratic, self.linear, inverse, out := np.empty((2, *inverse.shape)))
        return out[1]


def objective_for(goal: Goal, start: BarrierPoint) -> Objective:
    """The goal, in its cheapest form, for a path from ``start`` that keeps the names in place."""
    general = StatisticObjective(goal)
    if not (goal.measure.quadratic and goal.measure.differentiable):
        return general
    shares, topics, mixing = start.shares, start.topics, start.mixing
    # The gradient is affine in the shares, so two values of it give the whole form.
    at_one, at_two = (-general.gradient(n * shares, topics, start.inverse) / n for n in (1, 2))
    quadratic, linear = (at_two - at_one) / 2, 2 * at_one - at_two
    form = QuadraticObjective(mixing.T @ quadratic @ mixing, mixing.T @ linear)
    # A quadratic can also multiply one topic's shares by another's, which this form leaves out.
    probe = np.random.default_rng(0).dirichlet(np.ones(len(mixing)), len(mixing))
    here, there = (shares, topics, start.inverse), (shares @ probe, topics, start.inverse @ probe)
    change = general(*there) - general(*here)
    return form if abs(form(*there) - form(*here) - change) < 1e-8 * abs(change) else general


@dataclass(frozen=True, eq=False)
class FeasibilityObjective(Objective):
    """Minus the squared distance by which a factorization violates some constraints."""

    constraints: Constraints
    scales: Array

    def __call__(self, shares: Array, topics: Array, inverse: Array) -> float:
        return -float(np.square(self._shortfalls(shares, topics)).sum())

    def gradient(self, shares: Array, topics: Array, inverse: Array) -> Array:
        left, right, _ = self.constraints.linearised(shares, topics)
        return (left.T * (2 * self._shortfalls(shares, topics) / self.scales)) @ right

    def _shortfalls(self, shares: Array, topics: Array) -> Array:
        return np.maximum(_CLEARANCE - self.constraints.slacks(shares, topics) / self.scales, 0)
