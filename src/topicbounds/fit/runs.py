"""What the samplers share: their checks, their starts, and running independent fits or chains."""

import hashlib
from collections.abc import MutableMapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import Caution, InputError, require_count
from topicbounds.core.model import DirichletFit, Factorization, Posterior
from topicbounds.core.parallel import Execution, Stream, Work, complete, task_rng
from topicbounds.fit.anchors.estimator import ALPHA, fit_anchors
from topicbounds.fit.priors import (
    FIRST_CONCENTRATION,
    Alpha,
    Eta,
    Priors,
    Stated,
    as_setting,
    is_learnt,
    require_priors,
    with_default_priors,
)

ANCHORS, RANDOM = "anchors", "random"
START_WORDS, START_WORDS_A_TOPIC, START_DOCUMENTS = 5_000_000, 80_000, 20_000  # at least these
Start: TypeAlias = Factorization | Literal["anchors", "random"] | None
MOST_TOPICS = 2048  # the kernels are unrolled over topics
MOST_TASKS = 1_000_000  # each is a file
MANY_REPEATS = 0.1  # of the documents
Run: TypeAlias = tuple[DirichletFit, ...]  # one variational fit, or the kept states of one chain
Finished: TypeAlias = MutableMapping[int, Run]
_Judged: TypeAlias = tuple[dict[str, float], tuple[str, ...]]  # diagnostics and warnings


class Request:
    """What either sampler is asked for, once checked. It holds no labels, as a cluster gets it."""

    def __init__(
        self, corpus: Corpus, topics: int, priors: Stated, start: Start, seed: int, **options: Any
    ) -> None:
        alpha, eta = with_default_priors(*priors, can_learn=not options.get("online_steps"))
        require_model(corpus, topics, alpha, eta)
        self.counts, self.topics, self.alpha, self.eta = corpus.counts, int(topics), alpha, eta
        self.seed, self.options = int(seed), options  # the sampler's own
        self.learns = is_learnt(alpha) or is_learnt(eta)
        self.start = _checked_start(start, corpus, topics, alpha)
        self._start_was_named = start not in (None, RANDOM)

    def rng(self, index: int) -> np.random.Generator:
        return task_rng(self.seed, index, Stream.FIT)

    def starting_counts(self, rng: np.random.Generator) -> Array | None:
        """One fit's first expected counts (K x V), or None for a random start."""
        start = self.start
        return anchor_counts(self.counts, self.topics, rng) if isinstance(start, str) else start

    def posterior(
        self, corpus: Corpus, fits: Sequence[DirichletFit], draws: int, judged: _Judged
    ) -> Posterior:
        """With the sampler's own options, diagnostics and warnings, and those that both have."""
        diagnostics, warnings = judged
        start, model = self.start, "an Anchor-Bayes fit"
        if isinstance(start, np.ndarray):
            start, model = hashlib.sha256(start.tobytes()).hexdigest(), "the supplied model"
        settings = self.options | {
            "topics": self.topics,
            "alpha": as_setting(self.alpha),
            "eta": as_setting(self.eta),
            "seed": self.seed,
            "start": start,
        }
        if self.learns:
            first = Priors.from_diagnostics(fits[0].diagnostics, self.topics)._asdict()
            learnt = (name for name in first if is_learnt(settings[name]))
            settings |= {f"learnt_{name}": as_setting(first[name]) for name in learnt}
        if self._start_was_named and any(fit.group for fit in fits):
            fact = (
                f"Every fit began near {model}, so their agreement is no evidence that other "
                "starts would agree."
            )
            warnings += (Caution(fact, "Start at random to check."),)
        warnings += repetition_warnings(corpus, self.topics)
        return Posterior(
            tuple(fits), corpus.labels, int(draws), self.seed, settings, diagnostics, warnings
        )


def run_all(
    work: Work[Run], count: int, length: int, kept: Finished | None, where: Execution, stage: str
) -> list[Run]:
    """The first ``length`` states of runs 0 to ``count - 1``, making only those not ``kept``."""
    store = {} if kept is None else kept
    runs = [(store.get(index) or ())[:length] for index in range(count)]

    def keep(index: int, run: Run) -> None:
        store[index] = runs[index] = run

    complete([len(run) == length for run in runs], work, keep, where, stage)
    return runs


def require_task_count(count: int, what: str = "draws or restarts") -> None:
    if count > MOST_TASKS:
        raise InputError(
            f"A run keeps at most {MOST_TASKS:,} {what}, not {count:,}. Ask for fewer."
        )


def require_draws(draws: int, seed: int, fits: int, what: str = "fits") -> None:
    require_count("The number of draws", draws)
    require_count(f"The number of {what}", fits)
    require_task_count(draws)
    require_task_count(fits, what)
    require_count("The seed", seed, least=0)


def require_model(corpus: Corpus, n_topics: int, alpha: Alpha, eta: Eta) -> None:
    if not isinstance(corpus, Corpus):
        raise InputError(
            f"The counts must be a Corpus, not a {type(corpus).__name__}. Wrap a matrix in "
            "topicbounds.Corpus, or read a file with topicbounds.read_counts."
        )
    corpus.require_room_for(n_topics)
    if n_topics > MOST_TOPICS:
        raise InputError(f"At most {MOST_TOPICS:,} topics can be fitted, not {n_topics:,}.")
    require_priors(alpha, eta, n_topics)


def _checked_start(start: Start, corpus: Corpus, topics: int, alpha: Alpha) -> Array | str | None:
    """A model's expected counts (K x V), ``ANCHORS``, or None for a random start.

    A learnt alpha gets anchors by default, since from a random start it can lose a whole topic.
    """
    if start is None or (isinstance(start, str) and start in (ANCHORS, RANDOM)):
        return ANCHORS if start == ANCHORS or (start is None and is_learnt(alpha)) else None
    if not isinstance(start, Factorization):
        given = repr(start) if isinstance(start, str) else f"a {type(start).__name__}"
        raise InputError(f"start must be a Factorization, {ANCHORS!r} or {RANDOM!r}, not {given}.")
    if start.topics.shape != (topics, len(corpus.terms)):
        raise InputError(
            f"The start has {len(start.topics)} topics and {len(start.terms):,} terms, but the fit "
            f"has {topics} and {len(corpus.terms):,}. Start from a model of the same size."
        )
    unnamed = start.terms == tuple(map(str, range(len(start.terms))))
    for theirs, ours in zip(start.terms, corpus.terms, strict=True):
        if theirs != ours and not unnamed:
            raise InputError(
                f"The start has the term {theirs!r} where the counts have {ours!r}. Give both the "
                "same terms in the same order."
            )
    return _expected_counts(start, corpus.lengths.sum())


def anchor_counts(counts: sparse.csr_array, n_topics: int, rng: np.random.Generator) -> Array:
    """The expected counts (K x V) of an Anchor-Bayes fit.

    A start needs only to find every topic, so a large corpus gives a sample of its documents.
    """
    words, sample = counts.data.sum(), counts
    if (share := max(START_WORDS, START_WORDS_A_TOPIC * n_topics) / words) < 1:
        sample = counts[rng.random(counts.shape[0]) < max(share, START_DOCUMENTS / counts.shape[0])]
    alpha, seed = min(ALPHA, FIRST_CONCENTRATION / n_topics), int(rng.integers(2**32))
    fit = fit_anchors(Corpus(sample), n_topics, alpha=alpha, seed=seed)
    return _expected_counts(fit.model, words)


def _expected_counts(model: Factorization, words: int) -> Array:
    """How often each topic would produce each term. One with no share still has its shape."""
    return model.topics * np.maximum(words * model.shares.mean(axis=0), 1e-9)[:, None]


def repetition_warnings(corpus: Corpus, n_topics: int) -> tuple[str, ...]:
    """Documents with the same word frequencies add nothing to the rank, which K needs."""
    marks = corpus.counts @ np.random.default_rng(0).random(len(corpus.terms)) / corpus.lengths
    distinct, documents = 1 + int((np.diff(np.sort(marks)) > 1e-13).sum()), len(marks)
    if distinct >= max(n_topics, (1 - MANY_REPEATS) * documents):
        return ()
    repeats = f"{documents - distinct:,} of {documents:,} documents repeat another's frequencies"
    if distinct < n_topics:
        fact = (
            f"{repeats}, so the counts have rank {distinct} at most, below the {n_topics} topics. "
            "More factorizations then exist than are searched."
        )
        return (Caution(fact, "Use fewer topics."),)
    fact = (
        f"{repeats}. They add nothing to the rank of the counts, yet each weighs in the fit and "
        "in a regression."
    )
    return (Caution(fact, "Remove them if they are copies."),)
