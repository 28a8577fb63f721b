"""How close each document's shares are to the mean shares of its group."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, listing, require_choice
from topicbounds.core.metadata.columns import column, group_codes
from topicbounds.core.metadata.expressions import selection
from topicbounds.core.model import Factorization
from topicbounds.statistics.measure import TopicWords, spelled, stored
from topicbounds.statistics.per_document import (
    FLOOR,
    DocumentMeasure,
    DocumentStatistic,
    Noisy,
    floored_log,
)

KINDS = {"bhattacharyya": "Bhattacharyya", "dot": "Dot-product", "kl": "KL"}


@stored("similarity")
class SimilarityMeasure(DocumentMeasure):
    metric: str
    groups: Array  # each document's group; -1 where it has no mean to be compared with
    members: Array  # the documents that make up their group's mean

    @property
    def degree(self) -> int | None:
        return 2 if self.metric == "dot" else None

    def words(self, topic_words: TopicWords) -> str:
        return self.description

    def unbiased(self, noisy: Noisy, names: Array) -> Array:
        """A document's own noise is in its group's mean."""
        values, groups = self.values(noisy.shares, names), self.groups[self.members]
        values[self.members] -= noisy.total_variance[self.members] / np.bincount(groups)[groups]
        return values

    @cached_property
    def averaging(self) -> sparse.csr_array:
        groups = self.groups[self.members]
        sizes = np.bincount(groups)
        shape = (len(sizes), len(self.groups))
        return sparse.csr_array((1 / sizes[groups], (groups, self.members)), shape=shape)

    def values(self, shares: Array, topics: Array) -> Array:
        values = self._compare(shares, self.averaging @ shares, self.groups)
        return np.where(self.groups < 0, np.nan, values)

    def value(self, shares: Array, topics: Array, item: int) -> float:
        if self.groups[item] < 0:
            return np.nan
        row = slice(item, item + 1)
        return float(self._compare(shares[row], self.averaging @ shares, self.groups[row])[0])

    def pullback(self, shares: Array, topics: Array, weights: Array) -> Array:
        means, groups = self.averaging @ shares, self.groups
        weights = np.where(groups < 0, 0, weights)
        if self.metric == "dot":
            own, by_mean = means[groups], self._summing @ (shares * weights[:, None])
        elif self.metric == "bhattacharyya":
            roots, mean_roots, weights = _root(shares), _root(means), weights / 2
            own = mean_roots[groups]
            own /= roots
            roots *= weights[:, None]
            by_mean = self._summing @ roots / mean_roots * (means > FLOOR)
        else:
            logs = floored_log(shares)
            weights = weights * _kl_similarity(logs, means, groups)
            logs *= weights[:, None]
            totals = (self._summing @ weights)[:, None]
            by_mean = self._summing @ logs - totals * (floored_log(means) + 1)
            own = means[groups]
            own /= np.maximum(shares, FLOOR, out=logs)
        if self.metric != "dot":
            own[shares <= FLOOR] = 0
        own *= weights[:, None]
        own += self._spreading @ by_mean
        return own

    @cached_property
    def _spreading(self) -> sparse.csr_array:
        return self.averaging.T.tocsr()

    @cached_property
    def _summing(self) -> sparse.csr_array:
        known = np.flatnonzero(self.groups >= 0)
        entries = (np.ones(len(known)), (self.groups[known], known))
        return sparse.csr_array(entries, shape=self.averaging.shape)

    def _compare(self, shares: Array, means: Array, groups: Array) -> Array:
        if self.metric == "dot":
            return np.einsum("dk,dk->d", shares, means[groups])
        if self.metric == "bhattacharyya":
            return np.einsum("dk,dk->d", _root(shares), _root(means)[groups])
        return _kl_similarity(floored_log(shares), means, groups)


def _root(values: Array) -> Array:
    floored = np.maximum(values, FLOOR)
    return np.sqrt(floored, out=floored)


def _kl_similarity(logs: Array, means: Array, groups: Array) -> Array:
    own = np.einsum("gk,gk->g", means, floored_log(means))
    return np.exp(np.einsum("dk,dk->d", logs, means[groups]) - own[groups])


@spelled("similarity", bare=True)
@dataclass(frozen=True)
class Similarity(DocumentStatistic):
    """Each document's similarity to the mean shares of its group in the column ``by``.

    kind: with s the document's shares and m the mean: "bhattacharyya" is sum(sqrt(s m)), "dot" is
        sum(s m), and "kl" is exp(-KL(m || s)).
    by: the metadata column of the groups. Without it, all documents form one group.
    to: a filter that picks the documents in the mean, such as ``"role == 'chair'"``. Without it,
        all of a group's documents are in its mean.

    Its rows are ``similarity(...)``, one for each document, and NaN where a group has no mean.
    """

    kind: str = "bhattacharyya"
    _: KW_ONLY
    by: str | None = None
    to: str | None = None

    def __post_init__(self) -> None:
        require_choice("The kind of similarity", self.kind, KINDS)

    def measure(self, model: Factorization) -> DocumentMeasure:
        groups, members, notes = self._groups(model)
        if self.kind == "kl":
            notes.append(
                "KL similarity is exp(-KL(mean || document)). It would be zero wherever a document "
                f"has none of a topic in the mean, so a share below {FLOOR:g} counts as {FLOOR:g}. "
                "Where a witness takes a share to zero, that floor decides the end of the range."
            )
        options = [f", {key}={value}" for key in ("by", "to") if (value := getattr(self, key))]
        mean = f"the mean of its {self.by}" if self.by else "the mean"
        return SimilarityMeasure(
            name=f"similarity({self.kind}{''.join(options)})",
            items=model.documents,
            description=f"{KINDS[self.kind]} similarity of each document to {mean}"
            + (f" where {self.to}" if self.to else ""),
            quadratic=self.kind == "dot",
            notes=tuple(notes),
            metric=self.kind,
            groups=groups,
            members=members,
        )

    def _groups(self, model: Factorization) -> tuple[Array, Array, list[str]]:
        ids, notes = np.array(model.documents), []
        groups = np.zeros(len(ids), dtype=np.int64)
        if self.by is not None:
            groups = group_codes(column(model.metadata, self.by))[0]
        member = groups >= 0
        if self.to is not None:
            chosen, unknown = selection(model.metadata, self.to)
            member &= chosen
            if unknown.any():
                notes.append(f"Missing values keep these out of the mean: {listing(ids[unknown])}.")
        if not member.any():
            raise InputError(f"No document with a value of {self.by!r} is left to form a mean.")
        present = np.unique(groups[member])
        groups = np.where(np.isin(groups, present), np.searchsorted(present, groups), -1)
        if (groups < 0).any():
            notes.append(
                f"These documents have no group mean, so no similarity: {listing(ids[groups < 0])}."
            )
        return groups, np.flatnonzero(member), notes
