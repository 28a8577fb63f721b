"""Gibbs fits from diverse starts under learnt priors, and which of them count."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from topicbounds.auditing.matching import recurring_topics
from topicbounds.core.arrays import Array, normalize_rows
from topicbounds.core.driver import Report
from topicbounds.core.errors import InputError
from topicbounds.core.parallel import Stream, task_rng
from topicbounds.core.posterior import dirichlet_rows
from topicbounds.fit.completion import ROUNDS, completion_log_likelihoods, split_words
from topicbounds.fit.em import Assignment
from topicbounds.fit.gibbs import sample_chain
from topicbounds.fit.starts import anchor_topics

ANCHORS, HALF_ANCHORS, RANDOM = "anchors", "anchors of half the documents", "random"
CONSENSUS = "consensus"  # the topics that recur in the other refits
STARTS = (ANCHORS, RANDOM, HALF_ANCHORS)  # of the first refits; the others are random
LEAST_FOR_CONSENSUS = 3
BURN_IN, RANDOM_BURN_IN = 120, 220  # sweeps
DRAWS, THIN = 16, 5
HELD_OUT = 0.1  # of the words
# A refit is dropped if it falls short of the best by this share of the best's gain over word
# frequencies, and by this many standard errors.
LARGEST_LOSS, LEAST_EVIDENCE = 0.02, 2.0


@dataclass(frozen=True)
class Fit:
    """What the estimates need from a fit. A model of the user's is its own only draw."""

    topics: Array  # K x V
    draws: Array  # S x K x V, from the topics' posterior
    alpha: Array  # K
    gains: Array  # each document's held-out log likelihood, less that under word frequencies

    def arrays(self) -> dict[str, Array]:
        return dict(vars(self))

    @classmethod
    def of(cls, arrays: Mapping[str, Array]) -> "Fit":
        return cls(*(arrays[name] for name in ("topics", "draws", "alpha", "gains")))

    def share_parameters(self, counts: sparse.csr_array) -> Array:
        """The Dirichlet parameters (D x K) of the documents' shares under the mean topics."""
        parameters = mean_shares(counts, self.topics, self.alpha)
        parameters *= (counts.sum(axis=1) + self.alpha.sum())[:, None]
        return parameters

    def word_shares(self, counts: sparse.csr_array) -> Array:
        """The mean share (D x K) of each document's words that each topic produced.

        The prior is not added on top. It would shrink short documents further, and leave room
        around the shares that shows as an exact range which no draw has.
        """
        shares = self.share_parameters(counts)
        shares -= self.alpha
        np.maximum(shares, 1e-6, out=shares)
        shares /= shares.sum(axis=1, keepdims=True)
        return shares

    def joint_draw(self, counts: sparse.csr_array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Shares and topics from the posterior on all the words, by a chain that starts here."""
        options: dict[str, Any] = {"alpha": self.alpha, "burn_in": BURN_IN, "states": 1, "thin": 1}
        (state,) = sample_chain(counts, len(self.topics), rng, start=self.topics, **options)
        shares = dirichlet_rows(state.share_parameters, rng)
        return shares, dirichlet_rows(state.topic_parameters, rng)


@dataclass(frozen=True)
class Refitting:
    """The refits as numbered tasks.

    ``count`` independent ones with ``n_topics`` come first, then one for each ``nearby`` number,
    and last one from the first ones' consensus. All see the same words of the same documents: all
    the documents, or a random ``sample`` of them.
    """

    n_topics: int
    count: int
    nearby: tuple[int, ...]
    sample: int | None
    seed: int

    @property
    def starts(self) -> list[str]:
        independent = [*STARTS, *[RANDOM] * self.count][: self.count]
        if self.count < LEAST_FOR_CONSENSUS:
            return [*independent, *[ANCHORS] * len(self.nearby)]
        # A larger fit has room for every recurring topic, so none is missing by a start's bad luck.
        nearby = [CONSENSUS if size > self.n_topics else ANCHORS for size in self.nearby]
        return [*independent, *nearby, CONSENSUS]

    @property
    def sizes(self) -> list[int]:
        return [*[self.n_topics] * self.count, *self.nearby, self.n_topics][: len(self.starts)]

    def on(self, counts: sparse.csr_array) -> "Refitter":
        rng, rows = task_rng(self.seed, 0, Stream.DRAW), counts
        documents = np.arange(counts.shape[0])
        if self.sample is not None and self.sample < counts.shape[0]:
            documents = np.sort(rng.choice(counts.shape[0], self.sample, replace=False))
            rows = counts[documents]
        seen, unseen = split_words(rows, rng, 1 - HELD_OUT)
        return Refitter(self, documents, seen, unseen, seen if rows is counts else counts)


@dataclass(frozen=True, eq=False)
class Refitter:
    """All that the refits need; a cluster receives it once."""

    plan: Refitting
    documents: Array  # the corpus's rows that are in ``seen`` and ``unseen``
    seen: sparse.csr_array
    unseen: sparse.csr_array
    for_anchors: sparse.csr_array  # anchors are cheap, so they use the documents outside a sample
    independent: Sequence[Array] = ()  # those refits' topics, which the consensus starts from

    def fit(self, index: int, threads: int = 1, report: Report | None = None) -> dict[str, Array]:
        """The arrays of one ``Fit``."""
        seen, unseen, size = self.seen, self.unseen, self.plan.sizes[index]
        # The consensus has the same random numbers whatever nearby fits come before it.
        number = min(index, self.plan.count) if size == self.plan.n_topics else index + 1
        rng = task_rng(self.plan.seed, number, Stream.FIT)
        start = self._start(size, self.plan.starts[index], rng)
        burn_in = RANDOM_BURN_IN if start is None else BURN_IN
        sweeps: dict[str, Any] = {"burn_in": burn_in, "states": DRAWS, "thin": THIN}
        total, draws = np.zeros((size, seen.shape[1])), []
        for state in sample_chain(seen, size, rng, start=start, report=report, **sweeps):
            total += normalize_rows(state.topic_parameters)
            draws.append(dirichlet_rows(state.topic_parameters, rng).astype(np.float32))
        topics, alpha = total / DRAWS, state.priors.alpha
        frequencies = normalize_rows(seen.sum(axis=0) + state.priors.eta)
        scores = completion_log_likelihoods(topics, alpha, seen, unseen)
        order = np.argsort(-alpha, kind="stable")  # the most common topic first
        gains = scores - unseen @ np.log(frequencies)
        return Fit(topics[order], np.array(draws)[:, order], alpha[order], gains).arrays()

    def _start(self, n_topics: int, start: str, rng: np.random.Generator) -> Array | None:
        """None is a random start, which also serves where too few words can be anchors."""
        counts = self.for_anchors
        if start == CONSENSUS:
            totals = self.seen.sum(axis=0, dtype=np.int64)
            return recurring_topics(self.independent, totals, n_topics)
        if start == HALF_ANCHORS:
            counts = counts[rng.random(counts.shape[0]) < 0.5]
        if start != RANDOM:
            with suppress(InputError):
                return anchor_topics(counts, n_topics, rng)
        return None


def mean_shares(counts: sparse.csr_array, topics: Array, alpha: Array) -> Array:
    """The posterior mean shares (D x K) under K x V topics and the prior ``alpha``."""
    assignment = Assignment(counts, len(topics), alpha)
    rounds = max(ROUNDS, int(counts.sum() / counts.shape[0] / 8))  # long documents settle slowly
    assignment.settle(topics + 1e-6 / topics.shape[1], rounds)  # a term may have no probability
    return assignment.shares()


def nearby_sizes(n_topics: int, most: int) -> tuple[int, ...]:
    """A fifth fewer and a fifth more topics, where the counts allow."""
    step = max(1, round(n_topics / 5))
    return tuple(size for size in (n_topics - step, n_topics + step) if 2 <= size <= most)


def held_out_losses(gains: Sequence[Array], independent: int) -> tuple[Array, Array]:
    """Each refit's loss as a share of the best one's gain, and whether it is retained.

    The best is among the first ``independent`` refits. A consensus tends to beat them all, and as
    the yardstick it would drop just those that disagree with it.
    """
    table = np.array(gains)
    best = table[np.argmax(table[:independent].sum(axis=1))]
    losses = (best - table).sum(axis=1)
    errors = (best - table).std(axis=1) * np.sqrt(len(best))
    scale = max(abs(float(best.sum())), 1e-300)
    return losses / scale, (losses <= LARGEST_LOSS * scale) | (losses <= LEAST_EVIDENCE * errors)
