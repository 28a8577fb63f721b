"""What the anchor estimator returns."""

from dataclasses import dataclass
from functools import cached_property

from topicbounds.core.arrays import Array
from topicbounds.core.corpus import Corpus
from topicbounds.core.errors import listing
from topicbounds.core.model import Factorization
from topicbounds.core.subsets import in_terms
from topicbounds.fit.anchors.gram import Gram, topic_cooccurrence
from topicbounds.fit.em import fold_in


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
        return topic_cooccurrence(self._gram, self._gram.probabilities, self.model.topics)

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
