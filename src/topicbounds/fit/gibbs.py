"""Collapsed Gibbs sampling for LDA: posterior draws from several chains.

The sampler is that of Griffiths and Steyvers (2004), "Finding scientific topics". Priors that are
learnt take a step towards their maximum likelihood every few sweeps, as in Wallach, Mimno and
McCallum (2009), "Rethinking LDA: why priors matter".
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from topicbounds.core.arrays import Array, normalize_rows
from topicbounds.core.corpus import LARGEST_COUNT, Corpus
from topicbounds.core.errors import Caution, InputError, require_count
from topicbounds.core.memory import require_memory
from topicbounds.core.model import Factorization
from topicbounds.core.parallel import (
    Progress,
    Stream,
    checkpoint,
    no_progress,
    task_rng,
    worker_count,
)
from topicbounds.core.posterior import DEFAULT_ALPHA, DEFAULT_ETA, DirichletFit, Posterior
from topicbounds.fit.convergence import LARGEST_R_HAT, LEAST_DRAWS, effective_sample_size, r_hat
from topicbounds.fit.em import Assignment
from topicbounds.fit.hyperparameters import (
    LEARN,
    Alpha,
    Eta,
    Priors,
    as_setting,
    concentration,
    is_learnt,
    learnt_settings,
    update_alpha,
    update_eta,
)
from topicbounds.fit.runs import (
    Finished,
    Report,
    Run,
    repetition_warnings,
    require_draws,
    require_model,
    run_all,
)
from topicbounds.fit.starts import (
    ANCHORS,
    Start,
    anchor_topics,
    require_start,
    shared_start_warnings,
    start_setting,
)
from topicbounds.kernels.gibbs import (
    BATCH,
    count_topics,
    draw_topics,
    interleave,
    resample_in_batches,
    resample_in_order,
)
from topicbounds.kernels.simd import NARROW, WIDE, layout_of, padded, padded_zeros

LEAST_EFFECTIVE_SHARE = 0.25  # of the draws
LEAST_BATCHED_TOKENS = 20_000
LEARNING_INTERVAL = 10  # sweeps
RANDOM_START_SWEEPS = 50  # before any learning: until topics form, the best priors are huge
START_ROUNDS = 10  # of EM, for the shares under the starting topics
# What each kept state records. None of it depends on the order of the topics.
MONITORED = {
    "log_joint": "the log joint density",
    "share_herfindahl": "the documents' mean Herfindahl index",
    "topic_herfindahl": "the topics' mean Herfindahl index",
}


def fit_gibbs(
    corpus: Corpus,
    topics: int,
    *,
    alpha: Alpha = DEFAULT_ALPHA,
    eta: Eta = DEFAULT_ETA,
    draws: int = 200,
    seed: int = 0,
    chains: int = 4,
    burn_in: int = 1000,
    thin: int = 10,
    start: Start = None,
    workers: int | None = None,
    executor: Any = None,
    progress: Progress = no_progress,
    finished: Finished | None = None,
) -> Posterior:
    """Sample LDA's posterior, taking draws from ``min(chains, draws)`` chains in turn.

    Args:
        corpus: Counts of V terms in D documents.
        topics: The number of topics, K.
        alpha: The Dirichlet prior of the shares: a number, K numbers, or ``"learn"`` for K numbers
            learnt from the counts.
        eta: The symmetric Dirichlet prior of the topics: a number or ``"learn"``.
        draws: How many states are kept in all.
        seed: Fixes every chain, whatever the workers.
        chains: The most independent chains to run.
        burn_in: The sweeps over the tokens that each chain discards.
        thin: The sweeps between the states that a chain keeps.
        start: ``"anchors"`` begins each chain at an Anchor-Bayes fit, and a model begins it at that
            model's topics. By default each token begins in a random topic.
        workers: The number of threads; by default, one a core.
        executor: A ``concurrent.futures`` executor to use in their place.
        progress: Called with the stage, the work done and the total.
        finished: Receives each chain's states under its number. Chains already in it are not run
            again, unless they are too short.

    Returns:
        A posterior with one fit a draw. Its ``diagnostics`` hold R-hat and the effective sample
        size, and its ``warnings`` say when the chains disagree. Its ``settings`` hold the first
        draw's ``learnt_alpha`` and ``learnt_eta``, where they were learnt.
    """
    require_model(corpus, topics, alpha, eta)
    require_draws(draws, seed)
    require_count("The number of chains", chains)
    require_count("burn_in", burn_in, least=0)
    require_count("thin", thin)
    require_start(start, corpus, topics)
    n_topics, count = int(topics), int(min(chains, draws))
    length = math.ceil(draws / count)
    _require_room(corpus, n_topics, count * length, min(count, worker_count(workers)))
    schedule = {"burn_in": int(burn_in), "thin": int(thin)}
    first = start.topics if isinstance(start, Factorization) else start
    options = {"alpha": alpha, "eta": eta, "start": first, "states": length, **schedule}
    options["batched"] = _gains_from_batches(corpus.counts) and _kept_chains_are_batched(
        finished, count
    )
    runs = run_all(
        partial(_run_chain, corpus.counts, n_topics, int(seed), options),
        count,
        length=length,
        stage="Sampling",
        workers=workers,
        executor=executor,
        progress=progress,
        finished=finished,
    )
    states = tuple(runs[draw % count][draw // count] for draw in range(draws))
    settings = {
        "method": "gibbs",
        "topics": n_topics,
        "alpha": as_setting(alpha),
        "eta": as_setting(eta),
        "seed": int(seed),
        "chains": int(chains),
        **schedule,
        **({} if start is None else {"start": start_setting(first)}),
        **learnt_settings(alpha, eta, states[0].diagnostics, n_topics),
    }
    diagnostics, warnings = _judge(runs)
    warnings += shared_start_warnings(start, count) + repetition_warnings(corpus, n_topics)
    return Posterior(states, corpus.labels, int(draws), int(seed), settings, diagnostics, warnings)


class State(NamedTuple):
    """The posterior given one topic for every token: counts plus the priors, and those priors."""

    share_parameters: Array  # D x K
    topic_parameters: Array  # K x V
    priors: Priors


def sample_chain(
    counts: sparse.csr_array,
    n_topics: int,
    rng: np.random.Generator,
    *,
    alpha: Alpha = LEARN,
    eta: Eta = LEARN,
    start: Array | str | None = ANCHORS,
    burn_in: int,
    states: int,
    thin: int,
    batched: bool | None = None,
    report: Report | None = None,
) -> Iterator[State]:
    """Run one chain on D x V int32 counts, and yield a state every ``thin`` sweeps after burn-in.

    ``start`` is ``"anchors"``, K x V topics, or None for a random topic for each token. The
    arguments are not checked, and a document or term may have no words. ``batched`` picks between
    two exact sweeps, by default the quicker.
    """
    topics = anchor_topics(counts, n_topics, rng) if isinstance(start, str) else start
    batched = _gains_from_batches(counts) if batched is None else batched
    chain = Chain(counts, Priors.first(alpha, eta, n_topics), rng, topics, batched)
    first_update = min(RANDOM_START_SWEEPS, burn_in // 2) if start is None else 0
    sweeps = burn_in + states * thin
    for sweep in range(1, sweeps + 1):
        chain.sweep()
        if sweep >= first_update and sweep % LEARNING_INTERVAL == 0:
            chain.learn(alpha=is_learnt(alpha), eta=is_learnt(eta))
        if sweep > burn_in and (sweep - burn_in) % thin == 0:
            yield chain.state()
        if report:
            report(sweep / sweeps)


class Chain:
    """A topic for every token, and the counts by document and by term that they imply."""

    def __init__(
        self,
        counts: sparse.csr_array,
        priors: Priors,
        rng: np.random.Generator,
        topics: Array | None = None,
        batched: bool = False,
    ) -> None:
        self.priors, self._rng, self._n_topics = priors, rng, len(priors.alpha)
        self._lanes = _lanes_for(self._n_topics) if batched else WIDE
        self._alpha = padded(priors.alpha[None], self._lanes)
        self._layout = layout_of(self._alpha, self._lanes)
        self.documents, self.terms, self._starts = _tokens(counts, batched)
        self._step = 2**26 // self._alpha.size  # tokens that take a fraction of a second
        self.assigned = rng.integers(self._n_topics, size=len(self.terms), dtype=np.uint16)
        if topics is not None:
            self._assign_under(topics, counts)
        self._document_counts = self._count(self.documents, counts.sum(axis=1))
        self._term_counts = self._count(self.terms, counts.sum(axis=0))
        self._totals = self._document_counts.sum(axis=0, dtype=np.int32, keepdims=True)

    def _count(self, rows: Array, sizes: Array) -> Array:
        """Counts by topic. Short integers keep twice as many rows in the cache."""
        dtype = np.uint16 if sizes.max() < 2**16 else np.int32
        counts = padded_zeros(len(sizes), self._n_topics, self._lanes, dtype)
        count_topics(rows, self.assigned, counts)
        return counts

    def _assign_under(self, topics: Array, counts: sparse.csr_array) -> None:
        topics = topics + 1e-6 / topics.shape[1]  # a model may give a term no probability
        assignment = Assignment(counts, self._n_topics, self.priors.alpha)
        assignment.settle(topics, START_ROUNDS)
        factors = padded(assignment.shares(), self._lanes), padded(topics.T, self._lanes)
        for tokens in self._spans():
            draw_topics(*tokens, *factors, self._n_topics, self._layout)

    def _spans(self) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Runs of tokens: their documents, terms and topics, and a uniform number for each."""
        for first in range(0, len(self.terms), self._step):
            checkpoint()
            span = slice(first, first + self._step)
            uniforms = self._rng.random(len(self.terms[span]), np.float32)
            yield self.documents[span], self.terms[span], self.assigned[span], uniforms

    def sweep(self) -> None:
        counts = self._document_counts, self._term_counts, self._totals
        model = *counts, self._alpha, np.float32(self.priors.eta), self._n_topics, self._layout
        if self._starts is None:
            for documents, terms, assigned, uniforms in self._spans():
                resample_in_order(documents, terms, assigned, uniforms, *model)
            return
        seed, step = self._rng.integers(2**64, dtype=np.uint64), self._step // BATCH
        for first in range(0, len(self._starts) - 1, step):
            checkpoint()
            starts = self._starts[first : first + step + 1]
            resample_in_batches(self.documents, self.terms, self.assigned, starts, seed, *model)

    def learn(self, *, alpha: bool, eta: bool) -> None:
        old, by_document = self.priors, self._document_counts[:, : self._n_topics]
        self.priors = Priors(
            update_alpha(by_document, old.alpha) if alpha else old.alpha,
            update_eta(self._term_counts, old.eta) if eta else old.eta,
        )
        self._alpha[0, : self._n_topics] = self.priors.alpha

    def state(self) -> State:
        shares = self._document_counts[:, : self._n_topics] + self.priors.alpha
        topics = np.add(self._term_counts.T[: self._n_topics], self.priors.eta, order="C")
        return State(shares, topics, self.priors)


def _tokens(counts: sparse.csr_array, batched: bool) -> tuple[Array, Array, Array | None]:
    """Each token's document and term, in the order of a sweep, and where any batches start."""
    documents = np.arange(counts.shape[0], dtype=np.int32).repeat(counts.sum(axis=1))
    indices = counts.indices.astype(np.int32, copy=False)
    terms = indices.repeat(counts.data)
    if not batched:
        return documents, terms, None
    cells = counts.indptr.astype(np.int32, copy=False), indices, counts.data
    return documents, terms, interleave(*cells, counts.shape[1], documents, terms).copy()


def _lanes_for(n_topics: int) -> int:
    """Sums across lanes cost most, and padding is wasted, so few topics suit narrow vectors."""
    return NARROW // 2 if n_topics <= 24 else NARROW if n_topics <= 64 else WIDE


def _gains_from_batches(counts: sparse.csr_array) -> bool:
    """Batches need many documents to fill them, and large topics for proposals to be accepted."""
    return bool(counts.shape[0] >= BATCH and counts.data.sum() >= LEAST_BATCHED_TOKENS)


def _kept_chains_are_batched(finished: Finished | None, count: int) -> bool:
    """Chains that swept in order are finished and extended so, or their draws would change."""
    kept = filter(None, map((finished or {}).get, range(count)))
    return all("batched" in run[0].diagnostics for run in islice(kept, 1))


def _run_chain(
    counts: sparse.csr_array,
    n_topics: int,
    seed: int,
    options: dict[str, Any],
    index: int,
    threads: int,
    report: Report,
) -> Run:
    rng = task_rng(seed, index, Stream.FIT)
    states = sample_chain(counts, n_topics, rng, **options, report=report)
    return tuple(_kept(state, index, options) for state in states)


def _kept(state: State, group: int, options: dict[str, Any]) -> DirichletFit:
    """A state with its diagnostics, in float32 because many are kept."""
    shares, topics, priors = state
    learnt = is_learnt(options["alpha"]) or is_learnt(options["eta"])
    diagnostics = {
        "log_joint": log_joint(state),
        "share_herfindahl": _mean_herfindahl(shares),
        "topic_herfindahl": _mean_herfindahl(topics),
        **(priors.as_diagnostics() if learnt else {}),
        **({"batched": 1.0} if options["batched"] else {}),
    }
    return DirichletFit(shares.astype(np.float32), topics.astype(np.float32), group, diagnostics)


def log_joint(state: State) -> float:
    """The log probability of the words and their topics, with shares and topics integrated out."""
    shares, topics, (alpha, eta) = state
    return _log_marginal(shares, alpha) + _log_marginal(topics, np.full(topics.shape[1], eta))


def _log_marginal(parameters: Array, prior: Array) -> float:
    """The log probability of sequences whose counts, plus the prior, are these rows."""
    rows = gammaln(concentration(prior)) - gammaln(parameters.sum(axis=1))
    return float((gammaln(parameters) - gammaln(prior)).sum() + rows.sum())


def _mean_herfindahl(parameters: Array) -> float:
    return float(np.square(normalize_rows(parameters)).sum(axis=1).mean())


def _judge(runs: list[Run]) -> tuple[dict[str, float], tuple[str, ...]]:
    """The diagnostics, each for every monitored quantity and at its worst, and the warnings."""
    chains, length = len(runs), len(runs[0])
    if length < LEAST_DRAWS:
        fact = f"Convergence cannot be judged from {length} Gibbs draw{'s' * (length > 1)} a chain."
        return {"converged": 0.0}, (Caution(fact, f"Ask for at least {LEAST_DRAWS} a chain."),)
    traces = {
        name: [[state.diagnostics[name] for state in run] for run in runs] for name in MONITORED
    }
    r_hats = {name: r_hat(trace) for name, trace in traces.items()}
    sizes = {name: effective_sample_size(trace) for name, trace in traces.items()}
    worst, fewest = max(r_hats, key=r_hats.__getitem__), min(sizes, key=sizes.__getitem__)
    warnings = []
    if r_hats[worst] > LARGEST_R_HAT:
        fact = (
            f"The Gibbs chains have not converged: R-hat is {r_hats[worst]:.2f} for "
            f"{MONITORED[worst]}, and should be at most {LARGEST_R_HAT}."
        )
        advice = (
            "Lengthen the burn-in and the thinning. If that does not help, the chains are in "
            "different modes: run more of them to cover more."
        )
        warnings.append(Caution(fact, advice))
    elif sizes[fewest] < LEAST_EFFECTIVE_SHARE * chains * length:
        fact = (
            f"The Gibbs chains move slowly: {chains * length:,} draws are worth about "
            f"{sizes[fewest]:.0f} independent ones for {MONITORED[fewest]}."
        )
        warnings.append(Caution(fact, "Lengthen the thinning."))
    diagnostics = {
        "converged": float(not warnings),
        "r_hat": r_hats[worst],
        "effective_sample_size": sizes[fewest],
        **{f"r_hat_{name}": value for name, value in r_hats.items()},
        **{f"effective_sample_size_{name}": value for name, value in sizes.items()},
    }
    return diagnostics, tuple(warnings)


def _require_room(corpus: Corpus, n_topics: int, states: int, running: int) -> None:
    tokens, entries = int(corpus.lengths.sum()), sum(corpus.counts.shape) * int(n_topics)
    if tokens > LARGEST_COUNT:
        raise InputError(
            f"Gibbs sampling takes at most {LARGEST_COUNT:,} tokens, and there are {tokens:,}. "
            "Use variational Bayes."
        )
    require_memory(
        4.0 * states * entries + running * (14.0 * tokens + 28.0 * entries),
        f"{states:,} Gibbs draws of {n_topics} topics for {tokens:,} tokens",
        "Ask for fewer draws or topics, or use variational Bayes, which keeps only its fits.",
    )
