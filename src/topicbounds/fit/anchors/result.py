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

    Attributes:
        model: The shares (D x K) and topics (K x V).
        anchors: K terms, in the order of their topics.
        floor: Anchors were sought among terms in at least this many documents.
        steps: The EM steps that refined the topics.
        alpha: The Dirichlet prior on a document's shares.
        supplied: How many of the anchors, from the first, the user gave.
        warnings: Reasons to doubt the fit.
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
        """New documents' shares under these topics.

        Args:
            corpus: Counts of new documents. Terms are matched by name.

        Returns:
            Their shares (documents x K) with these topics. Unknown terms, and documents that have
            no others, are left out and named in its ``notes``.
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
