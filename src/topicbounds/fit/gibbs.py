"""Collapsed Gibbs sampling for LDA: posterior draws from several chains.

The sampler is that of Griffiths and Steyvers (2004), "Finding scientific topics". Priors that are
learnt take a step towards their maximum likelihood every few sweeps, as in Wallach, Mimno and
McCallum (2009), "Rethinking LDA: why priors matter".
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array, normalize_rows
from topicbounds.core.corpus import LARGEST_COUNT, Corpus
from topicbounds.core.errors import Caution, InputError, require_count
from topicbounds.core.memory import require_memory
from topicbounds.core.model import DirichletFit, Posterior
from topicbounds.core.parallel import Execution, Progress, Report, checkpoint, no_progress
from topicbounds.fit.convergence import LARGEST_R_HAT, LEAST_DRAWS, effective_sample_size, r_hat
from topicbounds.fit.priors import LEARN, Alpha, Eta, Priors, is_learnt, log_marginal
from topicbounds.fit.runs import Finished, Request, Run, Start, require_draws, run_all
from topicbounds.kernels.gibbs import BATCH, STREAMS, UNIFORMS, deal, resample
from topicbounds.kernels.minka import update_alpha, update_eta
from topicbounds.kernels.simd import WIDTH, padded, padded_width, padded_zeros

LEAST_EFFECTIVE_SHARE = 0.25  # of the draws
LEARNING_INTERVAL = 10  # sweeps
QUICK_SWEEP = 2**22  # cells times topics, below which several sweeps share a call and a report
RANDOM_START_SWEEPS = 50  # before any learning: until topics form, the best priors are huge
START_SWEEPS = 4  # under the starting topics, in which the documents' shares settle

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
    alpha: Alpha | None = None,
    eta: Eta | None = None,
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

    corpus: the counts of V terms in D documents.
    topics: their number, K.
    alpha: the Dirichlet prior of the shares: a number, K numbers, or "learn" for K numbers learnt
        from the counts, which is the default.
    eta: the symmetric Dirichlet prior of the topics: a number or "learn". By default it is learnt
        where alpha is, and otherwise 0.1.
    draws: how many factorizations the posterior yields.
    seed: fixes every fit and draw, whatever the workers.
    chains: the most independent chains to run.
    burn_in, thin: the sweeps over the tokens that a chain discards at first, and between draws.
    start: "anchors" begins at an Anchor-Bayes fit, "random" at random, and a model at that model's
        topics. The default is "anchors" where alpha is learnt, and otherwise "random".
    workers, executor, progress: as for ``bounds``.
    finished: receives each chain's states under its number. Chains already in it are not run again,
        unless they are too short.

    Returns a posterior with one fit a draw. Its ``diagnostics`` hold R-hat and the effective sample
    size, and its ``warnings`` say when the chains disagree. Its ``settings`` hold the first draw's
    ``learnt_alpha`` and ``learnt_eta``, where they were learnt.
    """
    require_draws(draws, seed, chains, "chains")
    require_count("burn_in", burn_in, least=0)
    require_count("thin", thin)
    options = {"method": "gibbs", "chains": int(chains), "burn_in": int(burn_in), "thin": int(thin)}
    request = Request(corpus, topics, (alpha, eta), start, seed, **options)
    count, execution = int(min(chains, draws)), Execution(workers, executor, progress)
    length = math.ceil(draws / count)
    _require_room(corpus, request.topics, count * length, min(count, execution.local_workers))
    work = partial(_run_chain, request, length)
    runs = run_all(work, count, length, finished, execution, "Sampling")
    states = [runs[draw % count][draw // count] for draw in range(draws)]
    return request.posterior(corpus, states, draws, _judge(runs))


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
    start: Array | None,
    burn_in: int,
    states: int,
    thin: int,
    report: Report | None = None,
) -> Iterator[State]:
    """Run one chain on D x V int32 counts, and yield a state every ``thin`` sweeps after burn-in.

    ``start`` is K x V topics or counts, or None for a random topic for each token.
    The arguments are not checked, and a document or term may have no words.
    """
    chain = Chain(counts, Priors.first(alpha, eta, n_topics), rng)
    if start is not None:
        chain.assign_under(start)
    first_update = min(RANDOM_START_SWEEPS, burn_in // 2) if start is None else 0
    sweeps, interval = burn_in + states * thin, LEARNING_INTERVAL
    stride = interval if counts.nnz * n_topics < QUICK_SWEEP else 1
    stops = {*range(0, sweeps, stride), *range(burn_in, sweeps + 1, thin)}
    for done, sweep in pairwise(sorted(stops)):
        chain.sweep(sweep - done)
        if sweep >= first_update and sweep % interval == 0:
            chain.learn(alpha=is_learnt(alpha), eta=is_learnt(eta))
        if sweep > burn_in and (sweep - burn_in) % thin == 0:
            yield chain.state()
        if report:
            report(sweep / sweeps)


class Chain:
    """A topic for every token, and the counts by document and by term that they imply.

    ``kernels.gibbs`` describes their layout.
    """

    def __init__(self, counts: sparse.csr_array, priors: Priors, rng: np.random.Generator) -> None:
        self.priors, self._n_topics = priors, (n_topics := len(priors.alpha))
        self._lengths = counts.sum(axis=1, dtype=np.int64)
        self._deal(counts, rng)
        self._alpha, *factors = padded(np.tile(priors.alpha, (3, 1)))
        uniforms, sums = padded_zeros(1, UNIFORMS)[0], padded_zeros(BATCH, n_topics).ravel()
        self._room = uniforms, *factors, sums, *padded_zeros(2, BATCH * WIDTH, np.uint32)
        self._generator = rng.integers(2**32, size=4 * STREAMS, dtype=np.uint32)

    def _deal(self, counts: sparse.csr_array, rng: np.random.Generator) -> None:
        """Lay the tokens out in random topics."""
        (n_documents, n_terms), lengths = counts.shape, self._lengths
        order = np.argsort(-lengths, kind="stable")  # so that the last batches are full too
        self._rows, ends = np.argsort(order), lengths.cumsum()[order]
        queue = counts.indices.astype(np.int32, copy=False).repeat(counts.data)
        # While they are exact, floats need no converting, and short integers half the cache.
        by_document = np.float32 if lengths.max(initial=0) <= 2**24 else np.int32
        by_term = np.uint16 if counts.sum(axis=0).max() < 2**16 else np.int32
        self._document_counts = padded_zeros(n_documents, self._n_topics, by_document)
        self._term_counts = padded_zeros(n_terms, self._n_topics, by_term)
        totals = padded_zeros(1, self._n_topics, np.int32)[0]
        totals[self._n_topics :] = LARGEST_COUNT  # so that the padding is never the smallest topic
        self._counts = self._document_counts.ravel(), self._term_counts.ravel(), totals
        # A sweep reads a little past the last token.
        starts, documents, terms = np.zeros((3, len(queue) + 2 * BATCH), np.uint32)
        self.tokens = documents, terms, np.empty(len(queue), np.uint16)
        source = queue, ends - lengths[order], ends, rng.integers(2**64, dtype=np.uint64)
        room = np.arange(min(BATCH, n_documents)), np.full(n_terms, -1, np.int32)
        batches = deal(source, self._n_topics, room, starts, self.tokens, self._counts)
        self.starts = starts[: batches + 1]

    def assign_under(self, topics: Array) -> None:
        """Sweep with the topics held fixed: as large counts, under totals that are all alike."""
        columns = normalize_rows(topics).T + 1e-6 / topics.shape[1]  # a term may have none
        weights = padded_zeros(len(columns), self._n_topics, self._term_counts.dtype)
        weights[:, : self._n_topics] = columns * (60_000 / columns.max(axis=1, keepdims=True))
        self._sweep(START_SWEEPS, weights, eta=1e-3, smoothing=1e20)

    def sweep(self, times: int = 1) -> None:
        eta = self.priors.eta
        self._sweep(times, self._term_counts, eta, len(self._term_counts) * eta)

    def _sweep(self, times: int, weights: Array, eta: float, smoothing: float) -> None:
        model = weights.ravel(), self._alpha, np.float32(eta), np.float32(smoothing), self._n_topics
        state = self.tokens, self._counts, model, self._generator, self._room
        step = 2**24 // padded_width(self._n_topics)  # batches that take a fraction of a second
        together = times if times * len(self.starts) <= step else 1
        for _, first in product(range(times // together), range(0, len(self.starts), step)):
            checkpoint()
            resample(self.starts[first : first + step + 1], *state, together)

    def learn(self, *, alpha: bool, eta: bool) -> None:
        old, totals = self.priors, self._counts[-1][: self._n_topics]
        self.priors = Priors(
            update_alpha(self._document_counts, self._lengths, old.alpha) if alpha else old.alpha,
            update_eta(self._term_counts, totals, old.eta) if eta else old.eta,
        )
        self._alpha[: self._n_topics] = self.priors.alpha

    def state(self) -> State:
        shares = self._document_counts[self._rows, : self._n_topics] + self.priors.alpha
        topics = np.add(self._term_counts.T[: self._n_topics], self.priors.eta, order="C")
        return State(shares, topics, self.priors)


def _run_chain(request: Request, states: int, index: int, threads: int, report: Report) -> Run:
    """Its states with their diagnostics, in float32 because many are kept."""
    rng, kept = request.rng(index), []
    options = {name: request.options[name] for name in ("burn_in", "thin")}
    options |= {"alpha": request.alpha, "eta": request.eta, "states": states, "report": report}
    start = request.starting_counts(rng)
    for state in sample_chain(request.counts, request.topics, rng, start=start, **options):
        sides = state.share_parameters, state.topic_parameters
        herfindahls = (float(np.square(normalize_rows(x)).sum(axis=1).mean()) for x in sides)
        diagnostics = dict(zip(MONITORED, (log_joint(state), *herfindahls), strict=True))
        diagnostics |= state.priors.as_diagnostics() if request.learns else {}
        shares, topics = (side.astype(np.float32) for side in sides)
        kept.append(DirichletFit(shares, topics, index, diagnostics))
    return tuple(kept)


def log_joint(state: State) -> float:
    """The log probability of the words and their topics, with shares and topics integrated out."""
    shares, topics, (alpha, eta) = state
    return log_marginal(shares, alpha) + log_marginal(topics, np.full(topics.shape[1], eta))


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
        4.0 * states * entries + running * (16.0 * tokens + 28.0 * entries),
        f"{states:,} Gibbs draws of {n_topics} topics for {tokens:,} tokens",
        "Ask for fewer draws or topics, or use variational Bayes, which keeps only its fits.",
    )
