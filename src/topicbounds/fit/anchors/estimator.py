"""Anchor-Bayes, from counts to topics.

The method is that of Arora, Ge and Moitra (2012), "Learning topic models: going beyond SVD": embed
the words by the Gram matrix, find the anchors among them, recover P(topic | word), and apply Bayes'
rule. EM then refines the topics.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array, normalize_rows
from topicbounds.core.corpus import Corpus, in_terms
from topicbounds.core.errors import InputError, listing, require_choice, require_count, suggestion
from topicbounds.core.labels import require_distinct
from topicbounds.core.model import Factorization
from topicbounds.core.parallel import Stream, task_rng
from topicbounds.fit.anchors.gram import Gram, Words, spectrum, topic_cooccurrence
from topicbounds.fit.anchors.recovery import EXACT, ROUGH, find_corners, recover_kl, recover_l2
from topicbounds.fit.em import MOST_STEPS, anchored_topics, fold_in, refine
from topicbounds.fit.evaluation import completion_log_likelihoods, trial_halves
from topicbounds.fit.priors import require_prior_size
from topicbounds.kernels.em import ETA

METHODS, RECOVERIES = ("low-rank", "gram"), ("l2", "kl")
ALPHA = 0.1
RARE_ANCHOR = 10  # documents
NOISE_MARGIN = 1.2  # the noise edge is approximate
LOWEST_FLOOR = 2
PATIENCE = 2
AMPLE_WORDS = 20_000  # for each topic, with which it stands well clear of the noise
FLATTER = (3, 10, 30)  # multiples of alpha
CANDIDATES = 32  # for each topic, of the commonest words
# EM removes an anchor's noise but cannot supply a missing topic, so it is better off with more
# candidates than the unrefined topics are.
LOWER_BEFORE_EM = 3
Halves: TypeAlias = tuple[sparse.csr_array, sparse.csr_array]  # of some documents


@dataclass(frozen=True, eq=False, repr=False)
class AnchorFit:
    """Topics, each with an anchor: a term that no other topic uses.

    model: the shares (D x K) and topics (K x V).
    anchors: K terms, in the order of their topics. The user gave the first ``supplied``.
    floor: anchors were sought among terms in at least this many documents.
    steps: the EM steps that refined the topics.
    alpha: the Dirichlet prior on a document's shares.
    warnings: reasons to doubt the fit.
    """

    model: Factorization
    anchors: tuple[str, ...]
    floor: int
    steps: int
    alpha: float
    supplied: int
    warnings: tuple[str, ...]
    _gram: Gram

    @cached_property
    def cooccurrence(self) -> Array:
        """R (K x K), the probability that two words of a document have these topics."""
        return topic_cooccurrence(self._gram, self.model.topics)

    def shares_for(self, corpus: Corpus) -> Factorization:
        """The shares (documents x K) of a new ``corpus`` under these topics.

        Terms are matched by name. Unknown terms, and documents that have no others, are left out
        and named in the result's ``notes``.
        """
        known = in_terms(corpus, self.model.terms)
        shares = fold_in(known.counts, self.model.topics, self.alpha)
        return Factorization.trusted(shares, self.model.topics, known.labels)

    def __repr__(self) -> str:
        summary = (
            f"AnchorFit: {len(self.anchors)} topics, {self.steps} EM steps, anchors "
            f"{listing(self.anchors)}"
        )
        return "\n".join([summary, *self.warnings])


def fit_anchors(
    corpus: Corpus,
    topics: int,
    *,
    anchors: Iterable[str] | None = None,
    method: str = "low-rank",
    recovery: str = "l2",
    floor: int | None = None,
    steps: int | None = None,
    alpha: float = ALPHA,
    seed: int = 0,
) -> AnchorFit:
    """Fit topics on the assumption that each has an anchor, a term that no other topic uses.

    corpus: the counts of V terms in D documents.
    topics: their number, K.
    anchors: those of the first topics, or of all. The others are sought.
    method: "low-rank" works in the Gram matrix's top K eigenvectors and refines by EM. "gram" forms
        the V x V matrix, and refines only if given ``steps``.
    recovery: the distance in which a word is a mixture of anchors: "l2", or "kl" with "gram".
    floor: the fewest documents that an anchor may be in; by default chosen from the data.
    steps: the number of EM steps; by default chosen from the data.
    alpha: the symmetric Dirichlet prior on a document's shares.
    seed: fixes the random projections and the documents that compare floors.

    Returns the model, with shares (D x K) and topics (K x V), its anchors, and any warnings.
    """
    corpus.require_room_for(topics)
    require_choice("method", method, METHODS)
    require_choice("recovery", recovery, RECOVERIES)
    if recovery == "kl" and method != "gram":
        raise InputError("KL recovery needs rows of probabilities. Choose the gram method with it.")
    if floor is not None:
        require_count("The document floor", floor)
    if steps is not None:
        require_count("The number of EM steps", steps, 0)
    require_prior_size("alpha", alpha)
    require_count("The seed", seed, 0)
    if corpus.lengths.max() < 2:
        raise InputError(
            "Every document has one word, and anchors are found from words that occur together. "
            "Join the documents into longer ones."
        )
    gram, rng = Gram(corpus.counts), task_rng(seed, 0, Stream.FIT)
    supplied = _supplied_terms(anchors, corpus, gram, topics)
    refined = method == "low-rank" if steps is None else steps > 0
    rough = refined and gram.tokens > AMPLE_WORDS * topics
    eigenvalues, rows = spectrum(gram, topics, rng, rough)
    words = Words(gram, rows if method == "low-rank" else None)
    fixed, halves = words.rows_of(supplied), trial_halves(corpus.counts, topics, rng)
    if floor is None:
        floor = _choose_floor(halves, words, topics, fixed, alpha)
        floor = max(floor // LOWER_BEFORE_EM, min(floor, RARE_ANCHOR)) if refined else floor
    corners = _require_corners(words, floor, topics, fixed)
    if recovery == "kl":
        mixtures, unconverged = recover_kl(words.points, words.points[corners])
    else:
        tolerance, unconverged = ROUGH if refined else EXACT, 0
        mixtures = recover_l2(words.points, words.points[corners], tolerance)
    expected, terms = words.expected_counts(mixtures), words.terms[corners]
    distributions, taken = anchored_topics(expected + ETA, terms), 0
    if refined:
        shares, moved, made = refine(corpus.counts, expected, terms, alpha, steps)
        # EM's approximations and its prior leave a bias that more documents do not remove.
        if steps or _best_score(moved, alpha, halves) > _best_score(distributions, alpha, halves):
            distributions, taken = moved, made
    if not taken:
        shares = fold_in(corpus.counts, distributions, alpha)
    warnings = list(_data_warnings(corpus, gram, eigenvalues, terms))
    if unconverged:
        warnings.append(f"KL recovery had not converged for {unconverged:,} terms.")
    if steps is None and taken == MOST_STEPS:
        warnings.append(f"EM was still improving after {taken} steps. Ask for more steps.")
    return AnchorFit(
        model=Factorization.trusted(shares, distributions, corpus.labels),
        anchors=tuple(corpus.terms[term] for term in terms),
        floor=floor,
        steps=taken,
        alpha=alpha,
        supplied=len(supplied),
        warnings=tuple(warnings),
        _gram=gram,
    )


def rough_topics(counts: sparse.csr_array, n_topics: int, rng: np.random.Generator) -> Array | None:
    """Anchor-Bayes (K x V) with no tuning and no EM, which a chain does not miss. None if words
    are few."""
    if len(np.unique(counts[counts.sum(axis=1) > 1].indices[:1_000_000])) < 2 * n_topics:
        return None
    gram = Gram(counts)
    words = Words(gram, spectrum(gram, n_topics, rng)[1])
    candidates = min(CANDIDATES * n_topics, words.reaching(LOWEST_FLOOR))
    if (corners := find_corners(words.points, candidates, n_topics, np.empty(0, int))) is None:
        return None
    mixtures = recover_l2(words.points, words.points[corners])
    return normalize_rows(words.expected_counts(mixtures).T + ETA)


def _choose_floor(halves: Halves, words: Words, n_topics: int, fixed: Array, alpha: float) -> int:
    """The floor whose topics best complete the documents, in their commonest words.

    Each floor tried admits twice as many words as the last, until two in a row do worse.
    """
    common = slice(max(CANDIDATES * n_topics, 1_000))
    seen, unseen = (half[:, words.terms[common]] for half in halves)
    sizes = 4 * n_topics * 2 ** np.arange(24)
    sizes = np.where(1.5 * sizes < len(words.terms), sizes, len(words.terms))
    floors = np.maximum(words.document_frequencies[sizes - 1], LOWEST_FLOOR)
    scores: dict[int, float] = {}
    best = LOWEST_FLOOR
    for floor in sorted(set(floors.tolist()), reverse=True):
        corners = find_corners(words.points, words.reaching(floor), n_topics, fixed)
        if corners is None:
            continue
        mixtures = recover_l2(words.points[common], words.points[corners])
        topics = normalize_rows(mixtures.T * words.probabilities[common] + ETA / words.gram.tokens)
        scores[floor] = completion_log_likelihoods(topics, alpha, seen, unseen).sum()
        best = max(scores, key=scores.__getitem__)
        if sum(lower < best for lower in scores) == PATIENCE:
            break
    return best


def _require_corners(words: Words, floor: int, n_topics: int, fixed: Array) -> Array:
    candidates = words.reaching(floor)
    corners = find_corners(words.points, candidates, n_topics, fixed)
    if corners is not None:
        return corners
    if fixed.size and find_corners(words.points, 0, len(fixed), fixed) is None:
        raise InputError(
            "One of the supplied anchors occurs with the same words as a mixture of the others, "
            "so it cannot have a topic of its own. Leave out those that go together."
        )
    remedy = "Lower the floor" if floor > LOWEST_FLOOR else "Add documents"
    raise InputError(
        f"Too few usable words for {n_topics} topics: {candidates:,} terms are in at least {floor} "
        f"documents of two words or more, and no {n_topics} of them differ in the words they occur "
        f"with. {remedy} or choose fewer topics."
    )


def _best_score(topics: Array, alpha: float, halves: Halves) -> float:
    """Under flatter priors too, as too small an alpha favours blurred topics."""
    best = -np.inf
    for factor in (1, *FLATTER):
        if (score := completion_log_likelihoods(topics, factor * alpha, *halves).sum()) <= best:
            break
        best = score
    return best


def _supplied_terms(
    anchors: Iterable[str] | None, corpus: Corpus, gram: Gram, n_topics: int
) -> list[int]:
    if isinstance(anchors, str | set):
        raise InputError("Give the anchors as a list of terms, in the order of their topics.")
    names = [] if anchors is None else [str(name) for name in anchors]
    require_distinct("anchor", names)
    if len(names) > n_topics:
        raise InputError(f"There are {len(names)} anchors for {n_topics} topics. Give one a topic.")
    if unknown := [name for name in names if name not in corpus.terms]:
        hint = suggestion(unknown[0], corpus.terms)
        raise InputError(f"The anchor {unknown[0]!r} is not a term of the corpus. {hint}")
    terms = [corpus.terms.index(name) for name in names]
    if unused := [corpus.terms[term] for term in terms if not gram.document_frequencies[term]]:
        raise InputError(
            f"These anchors never occur beside another word: {listing(unused)}. Choose others."
        )
    return terms


def _data_warnings(corpus: Corpus, gram: Gram, eigenvalues: Array, anchors: Array) -> Iterator[str]:
    if single := [corpus.documents[row] for row in np.flatnonzero(corpus.lengths == 1)]:
        yield f"Documents of one word had no part in finding the anchors: {listing(single)}."
    clear = max(1, int(np.count_nonzero(eigenvalues > NOISE_MARGIN * gram.noise_edge())))
    if clear < len(anchors):
        yield (
            f"The word co-occurrences show about {clear} topics above sampling noise, not "
            f"{len(anchors)}, so some anchors are arbitrary. Add documents or choose fewer topics."
        )
    if rare := [corpus.terms[v] for v in anchors if gram.document_frequencies[v] < RARE_ANCHOR]:
        yield (
            f"These anchors are in fewer than {RARE_ANCHOR} documents, so their topics rest on "
            f"little: {listing(rare)}."
        )
