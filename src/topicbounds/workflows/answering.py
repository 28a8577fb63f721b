"""From the work in an audit's folder to its answer. Auditing and verifying both use this."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from scipy.special import stdtrit

from topicbounds.core.arrays import Array
from topicbounds.core.model import Factorization
from topicbounds.corrections import findings
from topicbounds.corrections.calibration import simulations
from topicbounds.corrections.counterparts import Recurring
from topicbounds.corrections.estimation import ESTIMATED
from topicbounds.corrections.findings import Answer, Codes, Counterpart, FitRecord, Obstacle, Span
from topicbounds.corrections.pooling import GAIN, FitEstimates
from topicbounds.corrections.prediction_powered import CodedFigures
from topicbounds.corrections.published import UNSHRUNK
from topicbounds.corrections.regressions import JUDGED, AuditedRegression, Target
from topicbounds.corrections.verdicts import Figures, judge
from topicbounds.fit.ensemble import CONSENSUS, HELD_OUT, Ensemble
from topicbounds.fit.matching import LEAST_RECURRENCE, LEAST_SIMILARITY
from topicbounds.fit.number_of_topics import CHOSEN
from topicbounds.statistics.regression.least_squares import Solution
from topicbounds.store.stored_audit import DRAW, EQUIVALENT, StoredAudit
from topicbounds.workflows.identified_sets import offsets, ranges_in
from topicbounds.workflows.refitting import load_from, plan_in

OWN_MODEL, ADDED, REFIT = "your model", "added", "refit"
TOP_WORDS, LEAST_REFITS = 8, 3


def recurring_in(ensemble: Ensemble, reference: Array | None, totals: Array) -> Recurring:
    """``reference`` is the user's topics, or None where the consensus is the reference."""
    consensus = ensemble.member(CONSENSUS).topics
    own = ensemble.recurrence(consensus, totals)
    if reference is None:
        return Recurring(consensus, own, consensus, own, totals)
    return Recurring(reference, ensemble.recurrence(reference, totals), consensus, own, totals)


def at_model(regressions: Sequence[AuditedRegression], model: Factorization) -> list[Array]:
    """For each target: the usual estimate, its error and margin, its rounding, and the degrees of
    freedom of the corrected one."""
    rows = []
    for each in regressions:
        usual, own = (
            Solution(x.design, model.shares, model.topics) for x in (each, each.corrected)
        )
        residuals, rounding = usual.residual(usual.outcome), np.append(0, usual.rounding())
        centre = np.append(usual.mean, usual.coefficients())
        for weights, later in zip(each.weights(), each.weights(corrected=True), strict=True):
            influence, variance = usual.combined(weights), each.variance
            error = variance.error(influence, residuals, usual.moving)
            critical = stdtrit(variance.degrees(influence, usual.moving), (1 + variance.level) / 2)
            degrees = each.corrected.variance.degrees(own.combined(later), own.moving)
            rows.append(
                [weights @ centre, error, critical * error, abs(weights) @ rounding, degrees]
            )
    return list(np.array(rows))


def _figures_for(regression: AuditedRegression, target: Target) -> Callable[..., Figures]:
    if not (coding := regression.coding):
        return Figures
    alone, codes = regression.codes_alone(target), Codes(len(coding.coded), len(coding.weights))
    return partial(CodedFigures, codes=codes, alone=alone.span if alone else Span())


@dataclass(frozen=True, eq=False)
class Answering:
    """``usual`` is ``at_model`` for every regression, and ``runs`` are the searches made."""

    stored: StoredAudit  # which may be unfinished
    regressions: Sequence[AuditedRegression]
    usual: Sequence[Array]
    top_words: Sequence[Sequence[str]]
    recurring: Recurring | None
    runs: tuple[str, ...]

    def fits(self, count: int) -> list[FitRecord]:
        """The ``count`` refits and the nearby ones, the consensus, and then the user's own."""
        identity, records = self.stored.request.identity, []
        if ensemble := self._ensemble(count):
            names = (name.removeprefix("refits/") for name in ensemble.names)
            figures = (each.tolist() for each in (ensemble.sizes, *ensemble.losses))
            records = list(map(FitRecord, names, [REFIT] * len(ensemble.names), *figures))
            records.append(FitRecord("consensus", "consensus", identity["topics"], np.nan, True))
        corrected = any(each.method for each in self.regressions)
        if self.stored.has_own_model and (self.stored.has_counts or corrected):
            records.append(FitRecord("yours", OWN_MODEL, identity["topics"], np.nan, True))
        added = enumerate(identity["added fits"])
        return records + [FitRecord(f"added-{at}", ADDED, k, np.nan, True) for at, (k, _) in added]

    def answer(self, count: int) -> Answer:
        fits = self.fits(count)
        every = list(self._figures(fits, count))
        found = judge([self._following(each, every) for each in every])
        counterparts = [
            x for at, each in enumerate(every) for x in self._counterparts(at, each, found)
        ]
        return Answer(
            coefficients=tuple(found),
            counterparts=tuple(counterparts),
            fits=tuple(fits),
            top_words=tuple(map(tuple, self.top_words)),
            recurrence=tuple(self.recurring.recurrence.tolist()) if self.recurring else (),
            method=tuple(self._method(fits, count)),
            omitted=tuple(self._omitted(count)),
        )

    @cached_property
    def _ensemble(self) -> Callable[[int], Ensemble | None]:
        plan, load = plan_in(self.stored.request.identity), partial(load_from, self.stored.path)
        return cache(lambda count: Ensemble(plan, count, load) if plan else None)

    @cached_property
    def _targets(self) -> list[tuple[int, AuditedRegression, Target]]:
        return [(at, x, y) for at, x in enumerate(self.regressions) for y in x.targets]

    @cached_property
    def _of_topics(self) -> list[AuditedRegression]:
        """The regressions whose answer rests on the topics, which one with codes does not."""
        return [each for each in self.regressions if not each.coding]

    @cached_property
    def _simulations(self) -> list[str]:
        plan = plan_in(self.stored.request.identity)
        return simulations(plan) if plan and self._of_topics else []

    def _figures(self, fits: list[FitRecord], count: int) -> Iterator[Figures]:
        stored, ensemble = self.stored, self._ensemble(count)
        records = [stored.arrays(f"estimates/{each.name}") for each in fits]
        shape = len(fits), len(self._targets)
        tables = [np.reshape([each[name] for each in records], shape) for name in ESTIMATED[:4]]
        simulated = [
            stored.arrays(x, skip=("topics", "draws", "half_topics")) for x in self._simulations
        ]
        biases = np.reshape([each["bias"] for each in simulated], (-1, shape[1]))
        starts, sizes = (np.array([getattr(x, name) for x in fits]) for name in ("start", "topics"))
        counted = np.isin(starts, [REFIT, ADDED]) & np.array([x.retained for x in fits], dtype=bool)
        same, own = sizes == stored.request.identity["topics"], starts == OWN_MODEL
        refits = counted & same if (counted & same).any() else own
        nearby = [
            (
                counted & (sizes == k),
                bool(ensemble and k in ensemble.plan.nearby and ensemble.is_as_good(k)),
            )
            for k in sorted(set(sizes[~same].tolist()))
        ]
        ranges, at_draw = (
            ranges_in(stored.run(x, self.runs), self.regressions) for x in (EQUIVALENT, DRAW)
        )
        widening = np.where(np.isnan(offsets(at_draw)), offsets(ranges), offsets(at_draw))
        for at, (place, regression, target) in enumerate(self._targets):
            estimates = FitEstimates(*(table[:, at] for table in tables))
            estimate, error, margin, rounding, degrees = self.usual[at].tolist()
            identity = {
                "regression": place,
                "column": at,
                "statistic": regression.name,
                "item": target.name,
                "role": target.role,
                "topic": regression.topic,
                "usual_error": error,
                "outer": Span(*ranges[1, at].tolist()),
            }
            is_yours = stored.has_own_model and not regression.frame
            yield _figures_for(regression, target)(
                identity=identity,
                level=regression.variance.level,
                degrees=degrees,
                rounding=rounding,
                usual=Span.around(estimate, margin),
                equivalent=Span(*ranges[0, at].tolist()),
                widening=Span(*widening[at].tolist()),
                reference=estimates[own if is_yours else starts == "consensus"],
                refits=estimates[refits],
                nearby=[(estimates[chosen], as_good) for chosen, as_good in nearby],
                biases=biases[:, at],
                design_effect=float(simulated[0]["design_effect"]) if simulated else 1.0,
                known_obstacle=self._obstacle(regression, target),
            )

    def _obstacle(self, regression: AuditedRegression, target: Target) -> Obstacle | None:
        if target.untestable:
            return Obstacle(*target.untestable)
        if not (self.stored.has_counts or regression.coding):
            return findings.NO_REFITS if regression.method else findings.NO_COUNTS
        if regression.method is None:
            short = regression.length > 1
            return findings.too_short(regression.length) if short else findings.NO_CORRECTION
        return None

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
        at, recurring = figures.identity["column"], self.recurring
        regression = self._targets[at][1]
        if recurring is None or regression.frame:
            return figures
        led = [x for x in map(recurring.followed, regression.named_topics) if x is not None]
        if not led or (other := self._stand_in(at, {})) is None:
            return figures
        identity = figures.identity | {"followed": "; ".join(map(self._words, led))}
        taken = {x: getattr(every[other], x) for x in ("refits", "nearby", "biases", "widening")}
        return replace(figures, identity=identity, **taken)

    def _counterparts(self, at: int, own: Figures, found: Sequence[Any]) -> Iterator[Counterpart]:
        (_, regression, target), recurring = self._targets[at], self.recurring
        if recurring is None or regression.frame or target.role not in JUDGED:
            return
        topic = recurring.weakest(regression)
        if topic is None or not (own.obstacle and own.obstacle.brief == findings.LACKING):
            return
        for part, weight in recurring.parts(topic):
            if (other := self._stand_in(at, {topic: part})) is not None:
                yield Counterpart(at, topic, part, weight, self._words(part), other)

    def _words(self, topic: int) -> str:
        assert self.recurring
        ranked = np.argsort(-self.recurring.consensus[topic], kind="stable")[:5]
        return ", ".join(self.stored.inputs["terms"][ranked].tolist())

    def _omitted(self, count: int) -> Iterator[str]:
        if self.stored.has_counts and self._of_topics:
            yield from ["other optima, since there are too few refits"] * (count < LEAST_REFITS)
            yield from ["other numbers of topics"] * (
                not self.stored.request.identity["nearby topics"]
            )
            yield from ["the identified set"] * (not self.runs)

    def _method(self, fits: list[FitRecord], count: int) -> Iterator[str]:
        identity, regressions = self.stored.request.identity, self._of_topics
        yield from filter(None, [identity.get(CHOSEN)])
        if count:
            sample = (
                f" a random {identity['sample']:,} documents"
                if identity["sample"]
                else " the corpus"
            )
            dropped = sum(not each.retained for each in fits[:count])
            yield (
                f"We fitted the model to{sample} {f'{count} times' if count > 1 else 'once'}, by "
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
        if self.runs:
            yield (
                "Following Ke, Montiel Olea and Nesbit (2024), we searched the identified set of "
                "each coefficient: its values in the models that imply the same word probabilities."
            )
        if count and methods:
            parts = ["the variance between the fits", *["the identified set"] * bool(self.runs)]
            if nearby := " and ".join(map(str, identity["nearby topics"])):
                parts.append(f"fits with {nearby} topics where those predict as well")
            listed = ", ".join(["sampling error", *parts[:-1]]) + f" and {parts[-1]}"
            level = 100 * regressions[0].variance.level
            yield f"The overall {level:g}% interval allows for {listed}."
