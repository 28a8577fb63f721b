"""Every row's corrected estimate at one fit. It takes any counts and fit, and needs no folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.model import Factorization
from topicbounds.corrections.correction import AuditedRegression, Case, Scoring
from topicbounds.corrections.noisy_shares import WordCounts
from topicbounds.corrections.overfitting import overfitting, side_by_side
from topicbounds.corrections.published import Published
from topicbounds.fit.ensemble import Member
from topicbounds.fit.matching import LEAST_SIMILARITY, match_topics

ESTIMATED = ("estimate", "sampling_error", "error", "similarity", "partner")


@dataclass(frozen=True, eq=False)
class Estimation:
    """``frames`` are the K x V topics that names refer to: the reference's, then the consensus."""

    regressions: Sequence[AuditedRegression]
    frames: Sequence[Array]
    words: WordCounts
    seed: int
    overfitting: Mapping[int, Array] = field(default_factory=dict)  # by a regression's place
    published: Published | None = None

    @classmethod
    def of(
        cls,
        regressions: Sequence[AuditedRegression],
        model: Factorization,
        consensus: Member | None,
        words: WordCounts | None,
        seed: int,
    ) -> "Estimation | None":
        """Without ``words`` it is at the model's own shares, or None if those allow no correction.
        Nothing is then refitted, so the seed is fixed."""
        frames = [each.topics for each in (model, consensus) if each]
        if words:
            return cls(regressions, frames, words, seed)
        if not any(each.method for each in regressions):
            return None
        lengths = next((x.lengths for x in regressions if x.lengths is not None), None)
        none = sparse.csr_array((len(model.shares), model.topics.shape[1]))
        words = WordCounts(none, model.shares.mean(axis=0) @ model.topics)
        published = Published(model.shares, model.topics, lengths)
        return cls(regressions, frames, words, 0, published=published)

    @property
    def needs_halves(self) -> bool:
        return any(each.needs_jackknife for each in self.regressions)

    def less_overfitting(self, halves: Sequence[Mapping[str, Array]], start: Array) -> "Estimation":
        """The same, corrected by fits to two halves of the documents that began at ``start``."""
        cases = self.cases(start)[0].items()
        doubled = list(side_by_side(self.words, halves, self.seed))
        found = {at: overfitting(x, doubled) for at, x in cases if x.regression.needs_jackknife}
        return replace(self, overfitting=found)

    def at(self, member: Member, errors: bool = True) -> dict[str, Array]:
        """Arrays with an entry for each row of each regression.

        ``estimate``, its ``sampling_error``, and the ``error`` that adds the topics' uncertainty,
        are NaN where the fit lacks a topic or no correction is valid. ``similarity`` is the least
        among the topics that the regression names, and ``partner`` is that topic's number in the
        fit; they are NaN where it names none.
        """
        cases, matches = self.cases(member.topics)
        scoring = Scoring(self.words, member, self.seed, errors, self.published)
        found = dict[int, Array]()
        for method in dict.fromkeys(filter(None, (x.regression.method for x in cases.values()))):
            own = {at: each for at, each in cases.items() if each.regression.method is method}
            found |= dict(zip(own, method.estimate(list(own.values()), scoring), strict=True))
        parts = []
        for at, each in enumerate(self.regressions):
            estimate, sampling, topics = found.get(at, np.full((3, len(each.targets)), np.nan))
            estimate = np.where(each.estimable, estimate, np.nan)
            error = np.hypot(sampling, topics)
            parts.append(np.broadcast_arrays(estimate, sampling, error, *matches[at]))
        return dict(zip(ESTIMATED, np.hstack(parts), strict=True))

    def cases(self, topics: Array) -> tuple[dict[int, Case], list[tuple[float, float]]]:
        """The regressions whose topics this fit has, and each regression's weakest match."""
        matched = cache(lambda frame: match_topics(self.frames[frame], topics, self.words.totals))
        names_under = cache(lambda matching, frame: matching.names(self.frames[frame]))
        cases, matches = {}, []
        for place, each in enumerate(self.regressions):
            matching = matched(each.frame)
            places = [topic.locate(self.frames[each.frame]) for topic in each.named_topics]
            for at, topic in zip(places, each.named_topics, strict=True):
                if topic.by_keywords:
                    matching = matching.following(at, topics[:, topic.keywords].sum(axis=1))
            pairs = [(matching.similarities[at], matching.partners[at]) for at in places]
            matches.append(weakest := min(pairs, default=(np.nan, np.nan)))
            if not weakest[0] < LEAST_SIMILARITY:
                names = names_under(matching, each.frame)
                cases[place] = Case(each, names, self.overfitting.get(place, 0.0))
        return cases, matches
