"""From the work in an audit's folder to its answer. Auditing and verifying both use this."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import stdtrit

from topicbounds.core.arrays import Array
from topicbounds.core.model import Factorization
from topicbounds.corrections import findings
from topicbounds.corrections.calibration import simulations
from topicbounds.corrections.correction import JUDGED, AuditedRegression, Target
from topicbounds.corrections.counterparts import Recurring
from topicbounds.corrections.estimation import ESTIMATED
from topicbounds.corrections.findings import Answer, AuditedCoefficient, FitRecord, Span
from topicbounds.corrections.pooling import GAIN, FitEstimates
from topicbounds.corrections.prediction_powered import CodedFigures
from topicbounds.corrections.published import UNSHRUNK
from topicbounds.corrections.verdicts import Figures, judge
from topicbounds.fit.ensemble import CONSENSUS, HELD_OUT, Ensemble
from topicbounds.fit.matching import LEAST_RECURRENCE, LEAST_SIMILARITY
from topicbounds.fit.planning import CHOSEN
from topicbounds.results.wording import joined
from topicbounds.statistics.regression.least_squares import Solution
from topicbounds.store.stored_audit import DRAW, EQUIVALENT, StoredAudit
from topicbounds.workflows.refitting import plan_in

OWN_MODEL, ADDED, REFIT = "your model", "added", "refit"
TOP_WORDS, LEAST_REFITS = 8, 3


def recurring_in(ensemble: Ensemble, model: Factorization | None, totals: Array) -> Recurring:
    """``model`` is the user's, or None where the consensus is the reference."""
    consensus = ensemble.member(CONSENSUS).topics
    own = consensus, ensemble.recurrence(consensus, totals)
    reference = (model.topics, ensemble.recurrence(model.topics, totals)) if model else own
    return Recurring(*reference, *own, totals)


def at_model(regressions: Sequence[AuditedRegression], model: Factorization) -> list[Array]:
    """For each target: the usual estimate, its error and margin, its rounding, and the degrees of
    freedom of the corrected one."""
    rows = []
    for each in regressions:
        usual = own = Solution(each.design, model.shares, model.topics)
        if each.corrected.design is not each.design:
            own = Solution(each.corrected.design, model.shares, model.topics)
        residuals, rounding = usual.residual(usual.outcome), np.append(0, usual.rounding())
        centre = np.append(usual.mean, usual.coefficients())
        for weights, later in zip(each.weights(), each.weights(corrected=True), strict=True):
            influence, variance = usual.combined(weights), each.variance
            error = variance.error(influence, residuals, usual.moving)
            critical = stdtrit(variance.degrees(influence, usual.moving), (1 + variance.level) / 2)
            degrees = each.corrected.variance.degrees(own.combined(later), own.moving)
            estimate, doubt = weights @ centre, abs(weights) @ rounding
            rows.append([estimate, error, critical * error, doubt, degrees])
    return list(np.array(rows))


@dataclass(frozen=True, eq=False)
class Answering:
    stored: StoredAudit  # whose outcome need only say how many refits and which searches were made
    regressions: Sequence[AuditedRegression]
    usual: Sequence[Array]  # from ``at_model``
    top_words: Sequence[Sequence[str]]
    recurring: Recurring | None

    @cached_property
    def fits(self) -> list[FitRecord]:
        """The refits and the nearby ones, the consensus, and then the user's own."""
        identity, records = self.stored.request.identity, []
        if ensemble := self._ensemble:
            names = [name.removeprefix("refits/") for name in ensemble.plan.tasks]
            figures = (each.tolist() for each in (ensemble.sizes, *ensemble.losses))
            records = list(map(FitRecord, names, [REFIT] * len(names), *figures))
            records.append(FitRecord("consensus", "consensus", identity["topics"], np.nan, True))
        corrected = any(each.method for each in self.regressions)
        if self.stored.has_own_model and (self.stored.has_counts or corrected):
            records.append(FitRecord("yours", OWN_MODEL, identity["topics"], np.nan, True))
        added = enumerate(identity["added fits"])
        return records + [FitRecord(f"added-{at}", ADDED, k, np.nan, True) for at, (k, _) in added]

    def answer(self) -> Answer:
        every = list(self._figures())
        return Answer(
            coefficients=tuple(judge([self._following(each, every) for each in every])),
            counterparts=tuple(part for each in every for part in self._counterparts(each)),
            fits=tuple(self.fits),
            top_words=tuple(map(tuple, self.top_words)),
            recurrence=tuple(self.recurring.recurrence.tolist()) if self.recurring else (),
            method=tuple(self._method()),
            omitted=tuple(self._omitted()),
        )

    @cached_property
    def _ensemble(self) -> Ensemble | None:
        plan, load = plan_in(self.stored.request.identity), self.stored.arrays
        return Ensemble(replace(plan, count=self.stored.outcome.count), load) if plan else None

    @cached_property
    def _targets(self) -> list[tuple[int, AuditedRegression, Target]]:
        return [(at, x, y) for at, x in enumerate(self.regressions) for y in x.targets]

    @cached_property
    def _of_topics(self) -> list[AuditedRegression]:
        """The regressions whose answer rests on the topics, which one with codes does not."""
        return [each for each in self.regressions if not each.coding]

    @property
    def _simulations(self) -> list[str]:
        return simulations(self._ensemble.plan) if self._ensemble and self._of_topics else []

    def _figures(self) -> Iterator[Figures]:
        stored, fits, count = self.stored, self.fits, len(self._targets)
        tables, bulk = stored.estimates_at(fits, count), ("topics", "draws", "half_topics")
        simulated = [stored.arrays(name, skip=bulk) for name in self._simulations]
        biases = np.reshape([each["bias"] for each in simulated], (-1, count))
        starts, sizes = (np.array([getattr(x, name) for x in fits]) for name in ("start", "topics"))
        counted = np.isin(starts, [REFIT, ADDED]) & np.array([x.retained for x in fits], dtype=bool)
        same, own = sizes == stored.outcome.n_topics, starts == OWN_MODEL
        refits = counted & same if (counted & same).any() else own
        others = sorted(set(sizes[~same].tolist()))
        nearby = [(counted & (sizes == k), self._is_as_good(k)) for k in others]
        ranges, at_draw = self._ranges(EQUIVALENT), _offsets(self._ranges(DRAW))
        widening = np.where(np.isnan(at_draw), _offsets(ranges), at_draw)
        for at, (_, regression, _) in enumerate(self._targets):
            estimates = FitEstimates(*(tables[name][:, at] for name in ESTIMATED[:4]))
            is_yours = stored.has_own_model and not regression.frame
            *usual, rounding, degrees = self.usual[at].tolist()
            yield (CodedFigures if regression.coding else Figures)(
                found=self._at_reference(at, usual, ranges[:, at].tolist()),
                degrees=degrees,
                rounding=rounding,
                widening=Span(*widening[at].tolist()),
                reference=estimates[own if is_yours else starts == "consensus"],
                refits=estimates[refits],
                nearby=[(estimates[chosen], as_good) for chosen, as_good in nearby],
                biases=biases[np.isfinite(biases[:, at]), at],
                design_effect=float(simulated[0]["design_effect"]) if simulated else 1.0,
            )

    def _is_as_good(self, size: int) -> bool:
        ensemble = self._ensemble
        return bool(ensemble and size in ensemble.plan.nearby and ensemble.is_as_good(size))

    def _ranges(self, name: str) -> Array:
        """The inner and the outer range (2 x targets x 3) in one search; NaN where it has none."""
        ranges = np.full((2, len(self._targets), 3), np.nan)
        if (run := self.stored.run(name)) is None:
            return ranges
        record, items = next(run.summaries()), {each.key: each.items for each in run.measures}
        for at, (_, regression, target) in enumerate(self._targets):
            if target.name in items.get(key := regression.key_of(target), ()):
                row = run.offsets[key] + items[key].index(target.name)
                ranges[0, at] = [record[x][row] for x in ("estimate", "lower", "upper")]
                ranges[1, at] = [record[x][row] for x in ("estimate", "outer_lower", "outer_upper")]
        return ranges

    def _at_reference(self, at: int, usual: list[float], ranges: list[Any]) -> AuditedCoefficient:
        (place, regression, target), (estimate, error, margin) = self._targets[at], usual
        coding, alone = regression.coding, regression.codes_alone(target)
        sizes = (len(coding.coded), len(coding.weights)) if coding else ()
        return AuditedCoefficient(
            regression=place,
            column=at,
            statistic=regression.name,
            item=target.name,
            role=target.role,
            topic=regression.topic,
            level=regression.variance.level,
            usual=Span.around(estimate, margin),
            usual_error=error,
            equivalent=Span(*ranges[0]),
            outer=Span(*ranges[1]),
            obstacle=findings.Obstacle(*target.untestable) or self._obstacle(regression),
            codes=findings.Codes(*sizes),
            codes_alone=alone.span if alone else Span(),
        )

    def _obstacle(self, regression: AuditedRegression) -> findings.Obstacle:
        if not (self.stored.has_counts or regression.coding):
            return findings.NO_REFITS if regression.method else findings.NO_COUNTS
        return findings.Obstacle() if regression.method else findings.uncorrected(regression.length)

    @cached_property
    def _in_consensus(self) -> dict[tuple[Any, ...], int]:
        """The place of each target that names consensus topics, by its regression and those."""
        assert self.recurring
        topics, places = self.recurring.consensus, {}
        for at, (_, each, target) in reversed(list(enumerate(self._targets))):
            if each.frame or self.recurring.is_own:
                named = (topic.locate(topics) for topic in each.named_topics)
                places[each.stands_for or each.name, target.name, *named] = at
        return places

    def _stand_in(self, at: int, changes: dict[int, int]) -> int | None:
        """With each topic's partner, or what ``changes`` gives for its place in the reference."""
        _, regression, target = self._targets[at]
        recurring = self.recurring
        assert recurring
        named = (
            changes.get(topic.locate(recurring.reference), recurring.partner(topic))
            for topic in regression.named_topics
        )
        return self._in_consensus.get((regression.name, target.name, *named))

    def _following(self, figures: Figures, every: list[Figures]) -> Figures:
        """The refits answer for the recurring topic that the user's keywords lead to."""
        at, recurring = figures.found.column, self.recurring
        regression = self._targets[at][1]
        if recurring is None or regression.frame:
            return figures
        led = [x for x in map(recurring.followed, regression.named_topics) if x is not None]
        if not led or (other := self._stand_in(at, {})) is None:
            return figures
        found = replace(figures.found, followed="; ".join(map(self._words, led)))
        taken = {x: getattr(every[other], x) for x in ("refits", "nearby", "biases", "widening")}
        return replace(figures, found=found, **taken)

    def _counterparts(self, own: Figures) -> Iterator[findings.Counterpart]:
        at, recurring = own.found.column, self.recurring
        regression, lacking = self._targets[at][1], own.obstacle.brief == findings.LACKING
        if not (lacking and recurring and own.found.role in JUDGED) or regression.frame:
            return
        topic = recurring.weakest(regression.named_topics)
        for part, weight in recurring.parts(topic):
            if (other := self._stand_in(at, {topic: part})) is not None:
                yield findings.Counterpart(at, topic, part, weight, self._words(part), other)

    def _words(self, topic: int) -> str:
        assert self.recurring
        ranked = np.argsort(-self.recurring.consensus[topic], kind="stable")[:5]
        return ", ".join(self.stored.inputs["terms"][ranked].tolist())

    def _omitted(self) -> list[str]:
        stored = self.stored
        omitted = {
            "other optima, since there are too few refits": stored.outcome.count < LEAST_REFITS,
            "other numbers of topics": not stored.request.identity["nearby topics"],
            "the identified set": not stored.outcome.comparisons,
        }
        return [x for x in omitted if omitted[x] and stored.has_counts and self._of_topics]

    def _method(self) -> Iterator[str]:
        identity, regressions = self.stored.request.identity, self._of_topics
        count, searched = self.stored.outcome.count, bool(self.stored.outcome.comparisons)
        yield from filter(None, [identity.get(CHOSEN)])
        if count:
            size = identity["sample"]
            sample = f"a random {size:,} documents" if size else "the corpus"
            dropped = sum(not each.retained for each in self.fits[:count])
            yield (
                f"We fitted the model to {sample} {f'{count} times' if count > 1 else 'once'}, by "
                "collapsed Gibbs sampling (Griffiths and Steyvers, 2004) with learnt priors "
                "(Wallach et al., 2009), each time from the anchor words (Arora et al., 2013) of a "
                "random half of the documents. We dropped fits that predicted a held-out "
                f"{HELD_OUT:.0%} of the words clearly worse than most ({dropped or 'none'} did)."
            )
        if count and not self.stored.has_own_model:
            yield "The topics that we report are the medians of those that recur in these fits."
        if added := len(identity["added fits"]):
            yield f"We also included {added} further fit{'s' * (added > 1)}."
        if count and any(each.named_topics for each in regressions):
            yield (
                "Topics were matched one to one at a cosine similarity of at least "
                f"{LEAST_SIMILARITY}, and we assess those that {LEAST_RECURRENCE:.0%} or more of "
                "the fits have."
            )
        if methods := dict.fromkeys(filter(None, (each.method for each in regressions))):
            used = "; ".join(each.sentence for each in methods)
            used = used if self.stored.has_counts else UNSHRUNK
            yield f"Because the prior shrinks the shares of short documents most, {used}."
        yield from {x.method.sentence for x in self.regressions if x.coding and x.method}
        if count and any(each.needs_jackknife for each in regressions):
            yield "A half-sample jackknife allows for each document's own influence on the topics."
        if count and any(each.repeatable for each in methods):
            yield (
                f"We measured the bias that the fitted topics leave in {len(self._simulations)} "
                f"corpora simulated from the fit, removed {GAIN} times that, and widened the "
                "interval."
            )
        if searched:
            yield (
                "Following Ke, Montiel Olea and Nesbit (2024), we searched the identified set of "
                "each coefficient: its values in the models that imply the same word probabilities."
            )
        if count and methods:
            parts = ["sampling error", "the variance between the fits"]
            parts += ["the identified set"] * searched
            if nearby := " and ".join(map(str, identity["nearby topics"])):
                parts.append(f"fits with {nearby} topics where those predict as well")
            level = 100 * regressions[0].variance.level
            yield f"The overall {level:g}% interval allows for {joined(parts)}."


def _offsets(ranges: Array) -> Array:
    """The outer range where there is one, and else the inner, less the estimate."""
    inner, outer = ranges
    return np.where(np.isfinite(outer).all(axis=1, keepdims=True), outer, inner) - inner[:, :1]
