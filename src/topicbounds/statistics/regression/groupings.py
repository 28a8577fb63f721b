"""What is known of which of a regression's observations belong together, or follow each other."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import gammaln, logsumexp, pdtrc

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError
from topicbounds.core.metadata.columns import column, dates, group_codes, in_order
from topicbounds.core.model import Factorization
from topicbounds.statistics.regression.adjusted import Dependence
from topicbounds.statistics.regression.fixed_effects import overlap
from topicbounds.statistics.regression.formula import Terms
from topicbounds.statistics.regression.specification import Regression

LEAST_COPIED = 4  # words; people give the same shorter answers without copying
SORTED = 0.95  # the share of a column's steps that go one way, less that of the others
_COMPARED = 200  # documents, under whose shares a text's chance is found


@dataclass(frozen=True, eq=False)
class Known:
    """The groupings of a corpus. Without its ``counts``, copies cannot be seen."""

    model: Factorization
    counts: sparse.csr_array | None

    def clusters(self, regression: Regression) -> Iterator[Dependence]:
        metadata = self.model.metadata
        if unit := regression.unit:
            yield self._by((unit,), f"the panel's unit is {unit}")
        used = Terms(regression.formula, metadata).categories()
        joined = {tuple(keys): x for x, keys in self.model.labels.joined_on.items() if x in used}
        for keys, name in joined.items():
            if set(keys) <= set(metadata.columns):
                yield self._by(keys, f"{name} has one value a {' and '.join(keys)}")
        yield from self._sources
        yield from self._copies if regression.aggregate is None else ()

    def periods(self, regression: Regression) -> Dependence | None:
        """Numbered in the order of time."""
        if (name := regression.time_column) is None:
            return self._dated
        times = column(regression.grouping.with_period_starts(self.model.metadata), name)
        try:
            codes = group_codes(in_order(times.dropna()).reindex(times.index))[0]
        except InputError:
            if regression.time is None:  # what the documents are aggregated by is not a time
                return None
            raise
        codes = np.where(codes < 0, codes.max() + 1, codes)
        return Dependence(name, codes, f"{name} orders the observations", (name,))

    @cached_property
    def sort_key(self) -> str | None:
        """A measurement by which the rows are sorted, if nothing suggests the order of time.

        They may be sorted within a few groups. Ids, dates, integers and even steps can be time.
        """
        metadata, ids, keys = self.model.metadata, pd.Series(self.model.documents), []
        numbers = metadata.select_dtypes("number").astype(float)
        if any(dates(metadata[x][:20]) is not None for x in metadata if x not in numbers):
            return None
        order = ids.str.extract(r"(\d+)")[0].astype(float).rename(None)
        for values in (order, *(numbers[name] for name in numbers)):
            steps = values.diff().dropna().loc[lambda x: x != 0]
            if len(steps) > 10 and abs(np.sign(steps).mean()) > SORTED:
                even = np.isclose(steps, steps.median(), 0.2, 0).mean() > 0.5
                keys.append(None if even or not (steps % 1).any() else str(values.name))
        return keys[0] if keys and all(keys) else None

    def _by(self, names: tuple[str, ...], reason: str) -> Dependence:
        """A document with a missing value is in a group of its own."""
        codes = [group_codes(column(self.model.metadata, name))[0] for name in names]
        groups = overlap([np.where(x < 0, len(x) + np.arange(len(x)), x) for x in codes])
        return Dependence(" and ".join(names), groups, reason, names)

    @cached_property
    def _sources(self) -> list[Dependence]:
        wholes = pd.Series(self.model.documents).str.extract(r"(?s)^(.+)#\d+$")[0]
        if wholes.isna().any() or wholes.is_unique or wholes.nunique() == 1:
            return []
        reason = f"the documents are pieces of {wholes.nunique():,} texts"
        return [Dependence("source document", pd.factorize(wholes)[0], reason)]

    @cached_property
    def _dated(self) -> Dependence | None:
        ids = pd.Series(self.model.documents)
        if ids[0].isdecimal() or dates(ids[:20]) is None or (parsed := dates(ids)) is None:
            return None
        return Dependence("the ids' dates", group_codes(parsed)[0], "the ids are dates")

    @cached_property
    def _copies(self) -> list[Dependence]:
        if (counts := self.counts) is None:
            return []
        marks = np.random.default_rng(0).integers(2**62, size=counts.shape[1], dtype=np.uint64)
        sums = counts.astype(np.uint64) @ marks
        _, first, codes, sizes = np.unique(sums, True, True, True)
        copied = (sizes > 1) & (counts.sum(axis=1)[first] >= LEAST_COPIED)
        expected = len(codes) * self._chances(counts[first[copied]])
        copied[copied] = pdtrc(sizes[copied] - 2, 3 * expected) < 1 / len(codes)
        if not (repeats := int((sizes[copied] - 1).sum())):
            return []
        codes = overlap([np.where(copied[codes], codes, len(codes) + np.arange(len(codes)))])
        reason = f"{repeats:,} of the {len(codes):,} documents repeat another's counts"
        return [Dependence("copies of a text", codes, reason)]

    def _chances(self, texts: sparse.csr_array) -> Array:
        """That a document of the same length has just these counts, under the topic model."""
        shares = self.model.shares[:: -(-len(self.model.shares) // _COMPARED)]
        used = np.unique(texts.indices)
        logs = texts[:, used] @ np.log(self.model.topics.T[used] @ shares.T + 1e-300)
        repeats = np.add.reduceat(gammaln(texts.data + 1), texts.indptr[:-1])
        orders = gammaln(texts.sum(axis=1) + 1) - repeats
        return np.exp(logsumexp(logs, axis=1) + orders) / len(shares)
