"""Independent Gibbs fits under learnt priors, which of them count, and their consensus."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array, normalize_rows
from topicbounds.core.model import DirichletFit, Factors, dirichlet_rows
from topicbounds.core.parallel import MOST_ENTRIES, Report, Stream, row_blocks, task_rng
from topicbounds.fit.anchors.estimator import rough_topics
from topicbounds.fit.em import fold_in
from topicbounds.fit.evaluation import ROUNDS, completion_log_likelihoods, split_words
from topicbounds.fit.gibbs import sample_chain
from topicbounds.fit.matching import consensus, match_topics

REFITS, NEARBY_REFITS = 24, 3
MOST_ADDED_UP_TO = 96  # refits; a verdict that so many leave borderline will stay so
FEW_WORDS, FEW_TOPICS = 300_000, 5
HELD_OUT = 0.1  # of the words
MOST_WORDS = 8_000_000  # a larger corpus is sampled down to about so many
# A chain takes about so many draws of a word's topic, within these numbers of sweeps.
WORK, LEAST_SWEEPS, MOST_SWEEPS = 30_000_000, 120, 400
STATES, DRAWS = 10, 3  # that are averaged over a chain's second half; that give a draw too
# One fit is clearly worse than another if it falls short by this share of the gain over word
# frequencies, and by this many standard errors.
LARGEST_LOSS, LEAST_EVIDENCE = 0.02, 2.0
CONSENSUS = "refits/consensus"
ENSEMBLE = "refits"  # in place of a sampler's name


@dataclass(frozen=True)
class Member:
    """One fit of an ensemble. A model of the user's has no draws and no held-out score."""

    topics: Array  # K x V
    draws: Array  # S x K x V, from the topics' posterior
    alpha: Array  # K
    gains: Array  # each document's held-out log likelihood, less that under word frequencies
    words: Array  # K: the sums of the topics' Dirichlet parameters

    @classmethod
    def of(cls, arrays: Mapping[str, Array]) -> "Member":
        content = {each.name: arrays[each.name] for each in fields(cls)}
        return cls(**content | {"topics": content["topics"].astype(np.float64, copy=False)})

    @classmethod
    def given(cls, topics: Array, alpha: Array) -> "Member":
        return cls(topics, topics[None][:0], alpha, np.empty(0), np.empty(0))

    def share_parameters(self, counts: sparse.csr_array) -> Array:
        """The Dirichlet parameters (D x K) of the documents' shares under the mean topics."""
        parameters = mean_shares(counts, self.topics, self.alpha)
        parameters *= (counts.sum(axis=1) + self.alpha.sum())[:, None]
        return parameters

    def word_shares(self, counts: sparse.csr_array) -> Array:
        """The mean share (D x K) of each document's words that each topic produced.

        The prior is not added on top. It would shrink short documents further, and leave room
        around the shares that shows as an identified set which no draw has.
        """
        shares = self.share_parameters(counts)
        shares -= self.alpha
        np.maximum(shares, 1e-6, out=shares)
        shares /= shares.sum(axis=1, keepdims=True)
        return shares


class JointDraw(NamedTuple):
    """Shares and topics from the posterior."""

    shares: Array
    mean_shares: Array  # under the same topics
    member: Member  # its one draw is the topics; its mean is less noisy, and serves to match them


@dataclass(frozen=True)
class EnsemblePlan:
    """``count`` refits with ``n_topics``, and a few with each ``nearby`` number.

    All see the same words of the same documents: all the documents, or a ``sample`` of them. The
    ``seed`` moves the chains alone, so that two seeds answer one question.
    """

    n_topics: int
    count: int
    nearby: tuple[int, ...]
    sample: int | None
    seed: int

    @property
    def tasks(self) -> dict[str, tuple[int, int]]:
        """By name, each refit's number of topics and its number among those of that size."""
        tasks = {f"refits/{number:03d}": (self.n_topics, number) for number in range(self.count)}
        each = range(min(NEARBY_REFITS, self.count))
        return tasks | {f"refits/k{k}-{x}": (k, x) for k in self.nearby for x in each}

    def in_consensus(self, words: int) -> int:
        """How many refits make the consensus: the default number, so that more do not change it."""
        return min(self.count, default_refits(words, self.n_topics))

    def on(self, counts: sparse.csr_array) -> "Fitter":
        rng, documents = task_rng(0, 0, Stream.DRAW), np.arange(counts.shape[0])
        if self.sample is not None and self.sample < counts.shape[0]:
            documents = np.sort(rng.choice(counts.shape[0], self.sample, replace=False))
            counts = counts[documents]
        seen, unseen = split_words(counts, rng, 1 - HELD_OUT)
        # A small corpus leaves its topics uncertain, and can afford a longer average.
        sweeps = int(np.clip(WORK / max(seen.data.sum(), 1), LEAST_SWEEPS, MOST_SWEEPS))
        return Fitter(documents, seen, unseen, self.seed, sweeps - sweeps % (2 * STATES))


@dataclass(frozen=True, eq=False)
class Fitter:
    """All that the refits need; a cluster receives it once."""

    documents: Array  # the corpus's rows that are in ``seen`` and ``unseen``
    seen: sparse.csr_array
    unseen: sparse.csr_array
    seed: int
    sweeps: int

    def refit(
        self, tasks: Sequence[tuple[int, int]], index: int, threads: int, report: Report | None
    ) -> dict[str, Array]:
        """From the anchor words of a random half of the documents, or else from a random start."""
        size, number = tasks[index]
        rng = np.random.default_rng([self.seed, size, number])
        start = rough_topics(self.seen[rng.random(len(self.documents)) < 0.5], size, rng)
        member = self.chain(self.seen, size, start, rng, report)
        frequencies = normalize_rows(self.seen.sum(axis=0) + 0.05)
        scores = completion_log_likelihoods(member.topics, member.alpha, self.seen, self.unseen)
        gains = scores - self.unseen @ np.log(frequencies)
        eta = (member.words.sum() - self.seen.data.sum()) / member.topics.size
        kept = replace(member, gains=gains, topics=member.topics.astype(np.float32))
        return vars(kept) | {"eta": eta}

    def chain(
        self,
        counts: sparse.csr_array,
        size: int,
        start: Array | None,
        rng: np.random.Generator,
        report: Report | None = None,
        n_draws: int = DRAWS,
        **priors: Any,
    ) -> Member:
        half, total, draws = self.sweeps // 2, np.zeros((size, counts.shape[1])), []
        sweeps: dict[str, Any] = {"burn_in": half, "states": STATES, "thin": half // STATES}
        states = sample_chain(counts, size, rng, start=start, report=report, **sweeps, **priors)
        for number, state in enumerate(states):
            total += state.topic_parameters
            if number in np.linspace(STATES - 1, 0, n_draws).round():
                draws.append(dirichlet_rows(state.topic_parameters, rng).astype(np.float32))
        topics, words = normalize_rows(total), total.sum(axis=1) / STATES
        return Member(topics, np.array(draws), state.priors.alpha, np.empty(0), words)

    def joint_draw(self, counts: sparse.csr_array, start: Member) -> JointDraw:
        """By a short chain from ``start``, on the held-out words too."""
        rng, rows = task_rng(self.seed, 1, Stream.DRAW), self.seen + self.unseen
        options: dict[str, Any] = {"burn_in": LEAST_SWEEPS // 4, "states": STATES, "thin": 2}
        total = np.zeros(start.topics.shape)
        for state in sample_chain(rows, len(total), rng, start=start.topics, **options):
            total += state.topic_parameters
        topics, alpha = dirichlet_rows(state.topic_parameters, rng), state.priors.alpha
        means = mean_shares(counts, topics, alpha).astype(np.float32)
        shares = state.share_parameters
        if rows.shape != counts.shape:
            shares = means * (counts.sum(axis=1) + alpha.sum()).astype(np.float32)[:, None]
        member = replace(Member.given(normalize_rows(total), alpha), draws=topics[None])
        for block in row_blocks(len(shares), shares.size, MOST_ENTRIES):
            shares[block] = dirichlet_rows(shares[block], rng)
        return JointDraw(shares, means, member)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Finished refits, which ``load`` reads by name, one at a time."""

    plan: EnsemblePlan
    load: Callable[..., Mapping[str, Array]]  # takes a name, and the arrays to ``skip``

    def member(self, name: str) -> Member:
        return Member.of(self.load(name))

    @cached_property
    def sizes(self) -> Array:
        return np.array([size for size, _ in self.plan.tasks.values()], dtype=int)

    @cached_property
    def losses(self) -> tuple[Array, Array]:
        """Each refit's held-out loss, and whether that leaves it retained.

        The yardstick is the upper quartile of those with as many topics. The best would rise as
        refits are added, and drop ever more of them.
        """
        losses, retained = np.zeros(len(self.sizes)), np.ones(len(self.sizes), dtype=bool)
        for size in set(self.sizes.tolist()):
            own = np.flatnonzero(self.sizes == size)
            ranked = own[np.argsort(-self._gains[own].sum(axis=1), kind="stable")]
            yardstick = self._gains[ranked[len(own) // 4]]
            for at in own:
                losses[at], worse = shortfall(self._gains[at], yardstick, LARGEST_LOSS)
                retained[at] = not worse
        return losses, retained

    @property
    def retained(self) -> list[str]:
        """Of the refits with the plan's number of topics."""
        return list(compress(self.plan.tasks, self.losses[1][: self.plan.count]))

    def is_as_good(self, size: int) -> bool:
        """Whether the held-out words give no reason to prefer the plan's number of topics to this.

        Fewer topics must predict no worse, and more must predict better.
        """
        own, other = (
            self._gains[(self.sizes == each) & self.losses[1]].mean(axis=0)
            for each in (self.plan.n_topics, size)
        )
        if size < self.plan.n_topics:
            return not shortfall(other, own, LARGEST_LOSS / 2)[1]
        return shortfall(own, other, LARGEST_LOSS / 2)[1]

    def consensus(self, totals: Array) -> Member:
        """The most common topic is first."""
        plan = replace(self.plan, count=self.plan.in_consensus(totals.sum()))
        first = self if plan == self.plan else Ensemble(plan, self.load)
        parts = [self.load(name, skip=("draws", "gains")) for name in first.retained]
        topics = consensus([each["topics"] for each in parts], totals)
        partners = [match_topics(topics, each["topics"], totals).partners for each in parts]
        alpha, words = (
            np.median([each[name][own] for each, own in zip(parts, partners, strict=True)], axis=0)
            for name in ("alpha", "words")
        )
        order = np.argsort(-words, kind="stable")
        return Member(topics[order], topics[None][:0], alpha[order], np.empty(0), words[order])

    def recurrence(self, topics: Array, totals: Array) -> Array:
        """For each of K x V topics, the share of the retained refits that have it."""
        fits = (self.load(name, skip=("draws", "gains"))["topics"] for name in self.retained)
        return np.mean([match_topics(topics, each, totals).found for each in fits], axis=0)

    @cached_property
    def _gains(self) -> Array:
        return np.array([self.load(x, skip=("topics", "draws"))["gains"] for x in self.plan.tasks])


@dataclass(frozen=True, eq=False)
class RefitPosterior:
    """A refit as a ``Posterior``'s component. Its shares are found only once they are needed."""

    member: Member
    counts: sparse.csr_array
    group: int

    @classmethod
    def of(
        cls, refits: Iterable[Mapping[str, Array]], counts: sparse.csr_array
    ) -> tuple["RefitPosterior", ...]:
        members = (Member.of({**each, "draws": np.empty(0)}) for each in refits)
        return tuple(cls(each, counts, group) for group, each in enumerate(members))

    @cached_property
    def _fit(self) -> DirichletFit:
        shares = self.member.share_parameters(self.counts).astype(np.float32)
        return DirichletFit(shares, self.member.topics * self.member.words[:, None], self.group)

    @property
    def arrays(self) -> tuple[Array, ...]:
        return self.member.topics, self.counts.indptr

    @property
    def lengths(self) -> Array:
        return self.counts.sum(axis=1)

    def draw(self, rng: np.random.Generator) -> Factors:
        return self._fit.draw(rng)

    def mean(self) -> Factors:
        return self._fit.mean()

    def of_documents(self, rows: Array | slice) -> "RefitPosterior":
        return replace(self, counts=self.counts[rows])


def shortfall(gains: Array, yardstick: Array, largest: float) -> tuple[float, bool]:
    """As a share of the yardstick's gain, and whether it is clearly there and above ``largest``."""
    loss, scale = float((yardstick - gains).sum()), max(abs(float(yardstick.sum())), 1e-300)
    error = float((yardstick - gains).std() * np.sqrt(len(gains)))
    return loss / scale, loss > max(largest * scale, LEAST_EVIDENCE * error)


def mean_shares(counts: sparse.csr_array, topics: Array, alpha: Array) -> Array:
    """The posterior mean shares (D x K) under K x V topics and the prior ``alpha``."""
    rounds = max(ROUNDS, int(counts.sum() / counts.shape[0] / 8))  # long documents settle slowly
    smoothed = topics + 1e-6 / topics.shape[1]  # a term may have no probability
    return fold_in(counts, smoothed, alpha, rounds)


def default_refits(words: int, n_topics: int) -> int:
    """Many topics in few words have many optima, and there a refit is cheap."""
    return 2 * REFITS if words <= FEW_WORDS and n_topics > FEW_TOPICS else REFITS


def default_sample(counts: sparse.csr_array, most: float = MOST_WORDS) -> int | None:
    """The documents that have about ``most`` words, unless they would be nearly all or very few."""
    documents, words = counts.shape[0], int(counts.sum(dtype=np.int64))
    sample = max(int(round(documents * most / words, -2)), 2_000)
    return sample if sample < 0.8 * documents else None
