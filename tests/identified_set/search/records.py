"""Small simulated cases, and the widest ranges known for them.

``python -m tests.identified_set.search.records`` searches again, which takes some minutes, and
keeps in ``records.npz`` the mixing matrix of any end that is further out. The ends are the best of
a direct search with far more starts and a far finer gap than the default, and of searches that
share no code with it, from the fit and from random factorizations: SciPy's SLSQP up to five topics,
and above that, where SLSQP stalls, a barrier with exact Newton steps.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize

import topicbounds as tb

RECORDS = Path(__file__).with_suffix(".npz")
# Topics, documents, terms, alpha, eta and the statistic.
CASES = {
    "k3-dense": (3, 40, 30, 3.0, 2.0, "herfindahl"),
    "k3-sparse": (3, 150, 100, 0.5, 0.2, "entropy"),
    "k3-share": (3, 60, 40, 2.0, 0.5, "share(0)"),
    "k5-dense": (5, 60, 40, 3.0, 2.0, "herfindahl"),
    "k5-sparse": (5, 100, 60, 1.0, 0.1, "entropy"),
    "k5-share": (5, 60, 40, 2.0, 0.3, "share(0)"),
    "k10-dense": (10, 60, 50, 2.0, 0.5, "herfindahl"),
    "k10-sparse": (10, 80, 60, 1.0, 0.1, "entropy"),
    "k10-share": (10, 60, 50, 1.5, 0.1, "share(0)"),
    "k20": (20, 120, 150, 1.25, 0.05, "herfindahl"),
}
RANDOM_STARTS = {3: 60, 5: 30, 10: 11, 20: 2}
STAGES = 14
FEASIBLE_WITHIN = 1e-9


class Case:
    """The slope of a statistic on x, in plain NumPy. ``share(0)`` follows the word ``key``."""

    def __init__(self, name):
        size, documents, terms, alpha, eta, self.statistic = CASES[name]
        # Unlike Generator, RandomState promises the same numbers in every version of NumPy.
        rng = np.random.RandomState(list(name.encode()))
        self.shares = rng.dirichlet([alpha] * size, documents)
        self.topics = rng.dirichlet([eta] * terms, size)
        x = rng.normal(size=documents)
        self.weights = (x - x.mean()) / np.square(x - x.mean()).sum()
        self.key = int((self.topics[0] - self.topics[1:].max(axis=0)).argmax())
        self.model = tb.Factorization(
            self.shares,
            self.topics,
            terms=[f"w{n}" for n in range(terms)],
            metadata=pd.DataFrame({"x": x}),
        )
        self.formula = f"{self.statistic.replace('(0)', f'(w{self.key})')} ~ x"

    def value(self, mixing):
        shares = (self.shares @ np.linalg.inv(mixing)).clip(1e-300)
        if self.statistic == "share(0)":
            return self.weights @ shares[:, (mixing @ self.topics[:, self.key]).argmax()]
        each = shares**2 if self.statistic == "herfindahl" else -shares * np.log(shares)
        return self.weights @ each.sum(axis=1)

    def is_feasible(self, mixing):
        lowest = min((self.shares @ np.linalg.inv(mixing)).min(), (mixing @ self.topics).min())
        return lowest > -FEASIBLE_WITHIN and np.abs(mixing.sum(axis=1) - 1).max() < 1e-12

    def gradient(self, mixing):
        inverse = np.linalg.inv(mixing)
        shares = (self.shares @ inverse).clip(1e-300)
        by_shares = 2 * shares if self.statistic == "herfindahl" else -np.log(shares) - 1
        if self.statistic == "share(0)":
            by_shares = np.eye(len(mixing))[(mixing @ self.topics[:, self.key]).argmax()]
        return -shares.T @ (self.weights[:, None] * by_shares) @ inverse.T

    def slacks(self, mixing, owner, held=None):
        """The scaled constraints; given ``held``, the K x K derivatives of those instead."""
        size, inverse = len(mixing), np.linalg.inv(mixing)
        shares, terms = self.shares @ inverse, (self.topics / self.topics.max(axis=0)).T
        unit = np.eye(size)
        rivals = np.delete(unit[owner] - unit, owner, axis=0)[
            : size * (self.statistic == "share(0)")
        ]
        if held is None:
            names = rivals @ mixing @ terms[self.key] - 1e-6
            return 10 * np.r_[shares.ravel(), (terms @ mixing.T).ravel(), names]
        left = np.r_[-shares.repeat(size, axis=0), np.tile(unit, (len(terms), 1)), rivals]
        right = np.r_[np.tile(inverse.T, (len(shares), 1)), terms.repeat(size, axis=0)]
        right = np.r_[right, terms[[self.key] * len(rivals)]]
        return 10 * left[held, :, None] * right[held, None, :]

    def step(self, start, sign, owner, held):
        """SLSQP within a box, over all but the last column, under the held constraints alone."""
        size = len(start)

        def mixing(x):
            free = x.reshape(size, size - 1) / 10
            return start + np.c_[free, -free.sum(axis=1)]

        def in_x(slopes):
            return (slopes[..., :-1] - slopes[..., -1:]).reshape(*slopes.shape[:-2], -1) / 10

        end = minimize(
            lambda x: -1000 * sign * self.value(mixing(x)),
            np.zeros(size * (size - 1)),
            jac=lambda x: -1000 * sign * in_x(self.gradient(mixing(x))),
            method="SLSQP",
            bounds=[(-0.5, 0.5)] * (size * (size - 1)),
            constraints={
                "type": "ineq",
                "fun": lambda x: self.slacks(mixing(x), owner)[held],
                "jac": lambda x: in_x(self.slacks(mixing(x), owner, held)),
            },
            options={"maxiter": 40, "ftol": 1e-7},
        )
        return mixing(end.x)

    def polish(self, mixing, sign):
        """A local optimum. Constraints are held from when they first come near binding."""
        owner = (mixing @ self.topics[:, self.key]).argmax()
        slacks = self.slacks(mixing, owner)
        held = slacks <= np.sort(slacks)[2 * mixing.size]
        for _ in range(15):
            end = self.step(mixing, sign, owner, held)
            if not self.is_feasible(end):
                held |= self.slacks(end, owner) < 0.002
                continue
            gain = sign * (self.value(end) - self.value(mixing))
            mixing = end if gain > 0 else mixing
            if gain < 1e-7:
                break
        return mixing

    def follow_barrier(self, mixing, sign, weight):
        """A primal barrier with exact Gauss-Newton steps on all constraints, and slow stages."""
        size, owner = len(mixing), (mixing @ self.topics[:, self.key]).argmax()
        unit, ridge = np.eye(size), 1.0
        free = np.kron(unit, np.c_[np.eye(size - 1), -np.ones(size - 1)])  # rows sum to zero

        def factors(at):
            return self.shares @ np.linalg.inv(at) + 1e-11, at @ self.topics + 1e-11

        def merit(at):
            entries = np.concatenate([factor.ravel() for factor in factors(at)])
            renamed = (
                "share" in self.statistic and (at @ self.topics[:, self.key]).argmax() != owner
            )
            if entries.min() <= 0 or renamed:
                return -np.inf
            return sign * self.value(at) / weight + np.log(entries).sum()

        for _ in range(STAGES):
            for _ in range(150):
                shares, topics = factors(mixing)
                slope = sign * self.gradient(mixing) @ mixing.T / weight
                slope += (1 / topics) @ topics.T - shares.T @ (1 / shares)
                hessian = np.zeros((size,) * 4)
                for k in range(size):
                    by_shares, by_topics = shares / shares[:, [k]], topics / topics[k]
                    hessian[:, k, :, k] += by_shares.T @ by_shares
                    hessian[k, :, k, :] += by_topics @ by_topics.T
                matrix = free @ (hessian.reshape(size**2, -1) + ridge * np.eye(size**2)) @ free.T
                move = (np.linalg.solve(matrix, free @ slope.ravel()) @ free).reshape(size, size)
                gain, before, length = np.vdot(move, slope), merit(mixing), 1.0
                while (
                    length > 1e-9
                    and merit(mixing + length * move @ mixing) < before + length * gain / 3
                ):
                    length /= 2
                mixing = mixing + (length > 1e-9) * length * move @ mixing
                ridge = ridge / 3 if length == 1 else ridge * 2 + 1
                if gain < 0.05 or length <= 1e-9:
                    break
            weight *= 0.5
        return mixing

    def random_mixing(self, rng):
        """Hit-and-run steps, each to near the boundary."""
        mixing = np.eye(len(self.topics))
        for _ in range(30):
            move = rng.normal(size=mixing.shape) * (rng.random(mixing.shape) < 0.3)
            move = np.abs(move) if rng.random() < 0.5 else move
            move -= np.diag(move.sum(axis=1))
            trials = (mixing + 0.5**n * move @ mixing for n in range(1, 20))
            mixing = next(filter(self.is_feasible, trials), mixing)
        return mixing


def widest(name, known):
    case, rng = Case(name), np.random.default_rng(0)
    size = len(case.topics)
    thorough = tb.bounds(case.model, case.formula, search=tb.Direct(starts=16, gap=1e-5))
    starts = [np.eye(size), *(case.random_mixing(rng) for _ in range(RANDOM_STARTS[size]))]
    row = thorough.tidy().iloc[0]
    weights = (row["upper"] - row["lower"]) / size**2 * 0.4 ** (np.arange(len(starts)) % 4)
    ends = []
    for number, (sign, side) in enumerate([(-1, "lower"), (1, "upper")]):
        found = thorough.witness("coefficient", "x", side).topics @ np.linalg.pinv(case.topics)
        found /= found.sum(axis=1, keepdims=True)
        if size <= 5:
            candidates = [case.polish(start, sign) for start in (*starts, found)]
        else:
            paths = zip(starts, weights, strict=True)
            candidates = [case.follow_barrier(start, sign, weight) for start, weight in paths]
            candidates.append(found)
        candidates += [] if known is None else [known[number]]
        ends.append(max(filter(case.is_feasible, candidates), key=lambda q: sign * case.value(q)))
    return np.array(ends)


if __name__ == "__main__":
    records = dict(np.load(RECORDS)) if RECORDS.exists() else {}
    for name in CASES:
        records[name] = widest(name, records.get(name))
        np.savez_compressed(RECORDS, **records)
