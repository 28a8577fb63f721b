"""How well a setting predicts words that its fit has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.corpus import Corpus
from topicbounds.core.driver import Report
from topicbounds.core.errors import InputError
from topicbounds.core.parallel import Stream, task_rng
from topicbounds.fit.completion import log_likelihoods, split_words
from topicbounds.workflows.pipeline import SAMPLERS, FitPlan

SEEN = 0.9  # of the words, at random
STATES = 10  # of a chain, whose mean predicts better than any one


@dataclass(frozen=True, eq=False)
class HeldOut:
    """One more fit for each plan, all to the same words, and scored on the others."""

    plans: Sequence[FitPlan]
    seen: sparse.csr_array
    unseen: sparse.csr_array

    @classmethod
    def of(cls, plans: Sequence[FitPlan], seed: int) -> "HeldOut":
        seen, unseen = split_words(plans[0].corpus.counts, task_rng(seed, 0, Stream.DRAW), SEEN)
        kept = np.diff(seen.indptr) > 0
        return cls(plans, seen[kept], unseen[kept])

    def score(self, index: int, threads: int, report: Report) -> dict[str, Array]:
        """The log probability of each document's unseen words."""
        plan = self.plans[index]
        try:
            corpus = Corpus(self.seen)
            corpus.require_room_for(plan.n_topics)
        except InputError:  # the words that are left cannot bear so many topics
            return {"logliks": np.full(self.seen.shape[0], np.nan)}
        arguments = replace(plan, corpus=corpus).with_options(fits=1, draws=STATES).arguments
        running = {"workers": threads, "progress": lambda _, done, total: report(done / total)}
        means = [each.mean() for each in SAMPLERS[plan.sampler](**arguments | running).fits]
        shares, topics = (np.mean(side, axis=0) for side in zip(*means, strict=True))
        return {"logliks": log_likelihoods(shares, topics, self.unseen)}

    def compare(self, logliks: Array) -> dict[str, Array]:
        """From plans x documents: each plan's mean a word, and the error of its gap to the best."""
        words = self.unseen.sum(axis=1)
        if np.count_nonzero(words) < 2 or np.isnan(logliks).all():
            return dict.fromkeys(("held_out", "held_out_error"), np.full(len(logliks), np.nan))
        means = logliks.sum(axis=1) / words.sum()
        best = np.nanargmax(means)
        residuals = logliks - logliks[best] - np.outer(means - means[best], words)
        return {
            "held_out": means,
            "held_out_error": np.linalg.norm(residuals, axis=1) / words.sum(),
        }
