"""Multipliers for the lowest breakdown level, from a linear programme on a working set."""

import numpy as np
import scipy

from topicbounds.core.arrays import Array
from topicbounds.identified_set.certificates.breakdown import Breakdown, ShareCoefficient

ROUNDS = 25
PADDING = 1e-6  # so that a machine that rounds differently confirms the level


def find_breakdown(coefficient: ShareCoefficient) -> Breakdown | None:
    """The level for the fit's own sign, or None if the fit itself does not reach it."""
    own = coefficient.shares[:, coefficient.name.locate(coefficient.topics)]
    sign = 1 if coefficient.weights @ own > 0 else -1
    if not coefficient.least_singular_value > 0 or not (proof := _multipliers(coefficient, sign)):
        return None
    level = coefficient.level(sign, *proof) + PADDING
    if not level < coefficient.produced:
        return None
    return Breakdown(sign, level, coefficient.produced, *proof)


def _multipliers(coefficient: ShareCoefficient, sign: int) -> tuple[float, Array, Array] | None:
    """The dual of: maximise sum(S u), where 0 <= S u <= uses and the sign is wrong."""
    shares, uses, wrong = coefficient.shares, coefficient.uses, coefficient.signed_sums(sign)
    scales, unit, step = uses + 1e-4, np.abs(wrong).max() + 1e-300, 2 * shares.shape[1]
    limit = np.linalg.norm(uses) / coefficient.least_singular_value  # no solution goes so far
    chosen = np.union1d((shares / scales[:, None]).argmax(axis=0), np.argsort(uses)[:step])
    for _ in range(ROUNDS):
        rows, tops = shares[chosen] / scales[chosen, None], uses[chosen] / scales[chosen]
        solved = scipy.optimize.linprog(
            -shares.mean(axis=0),
            np.vstack([rows, -rows, wrong / unit]),
            np.concatenate([tops, 0 * tops, [0]]),
            bounds=(-limit, limit),
            method="highs-ds",
            options={"presolve": False},
        )
        if solved.status:
            return None
        made = shares @ solved.x
        excess = np.maximum(-made, made - uses) / scales
        excess[chosen] = 0
        worst = np.argsort(-excess)[:step]
        duals, solved_on = -solved.ineqlin.marginals * len(shares), chosen
        if excess[worst[0]] < 1e-4:
            break
        chosen = np.union1d(chosen, worst[excess[worst] > 0])
    multipliers = np.subtract(*duals[:-1].reshape(2, -1)) / scales[solved_on]
    return max(duals[-1] / unit, 0.0), solved_on[multipliers != 0], multipliers[multipliers != 0]
