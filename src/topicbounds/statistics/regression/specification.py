"""A linear regression with statistics or shares on either side."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from topicbounds.core.errors import InputError, listing, require_fraction, suggestion
from topicbounds.core.model import Factorization
from topicbounds.statistics.language import document_statistic
from topicbounds.statistics.measure import Measure, NamedTopic, Statistic
from topicbounds.statistics.naming import Names, distinct_names, name_topic
from topicbounds.statistics.per_document import DocumentMeasure
from topicbounds.statistics.registry import recast, spelled
from topicbounds.statistics.regression.curves import curve_advice, curves_in_focus
from topicbounds.statistics.regression.estimates import (
    Coefficients,
    Estimate,
    RegressionLabels,
    RSquared,
)
from topicbounds.statistics.regression.invariants import find_invariants, spans_constant
from topicbounds.statistics.regression.least_squares import Design
from topicbounds.statistics.regression.observations import Grouping, Observations
from topicbounds.statistics.regression.standard_errors import ErrorKind, parse_errors
from topicbounds.statistics.regression.syntax import split
from topicbounds.statistics.regression.variables import Variables, require_independent
from topicbounds.statistics.transforms import measure_in, per_document, scaled_over, with_topic

MEASUREMENT_NOTE = (
    "A regressor is computed from estimated shares. In short documents they are noisy, which "
    "biases coefficients and errors: a separate problem, which these ranges do not cover."
)


@spelled("regression")
@dataclass(frozen=True)
class Regression(Statistic):
    """Least squares from a formula such as ``"herfindahl ~ x + z | firm + year"``.

    formula: ``outcome ~ regressors | fixed effects``, with a statistic on either side. The outcome
        ``shares`` gives one regression for each topic.
    focus: the regressors whose ranges are optimised; by default, the first. ``"curve(day)"`` adds
        and optimises the fitted curve of a spline in ``day``.
    errors: adds t and the confidence interval: "classical", "hc1", "cluster(firm)",
        "cluster(firm, year)", "crv3(firm)", "newey_west(4)" or "driscoll_kraay(4)".
    weights: a metadata column of weights, as Stata's ``aweight``.
    where: a filter on the documents, such as ``"year >= 1990"``.
    time, unit: the metadata columns of the period and of the panel's unit, for ``lag`` and
        ``diff``. ``time`` also orders Newey-West and Driscoll-Kraay errors, and an audit's default
        errors allow for both.
    aggregate: columns or calendar periods, such as ``"firm, quarter(date)"``. The statistics and
        the columns are averaged over each group, and the groups are the observations.
    level: of the confidence intervals.
    names: labels for topics, each with its keywords.

    Its rows are ``coefficient`` for each slope; with errors, ``t``, ``ci_lower`` and ``ci_upper``;
    and each document's value of the statistics in the formula. Called on a ``Factorization``, it
    returns the slopes as a Series.
    """

    formula: str
    _: KW_ONLY
    focus: str | Sequence[str] | None = None
    errors: str | None = None
    weights: str | None = None
    where: str | None = None
    time: str | None = None
    unit: str | None = None
    aggregate: str | None = None
    level: float = 0.95
    names: Names = None

    def __post_init__(self) -> None:
        split(self.formula)
        require_fraction("level", self.level)
        for option in ("weights", "time", "unit", "aggregate"):
            if not isinstance(getattr(self, option), str | None):
                raise InputError(f"{option} must be the name of a metadata column.")
        self.error_kind  # noqa: B018 (so that a wrong spelling is refused at once)

    @property
    def grouping(self) -> Grouping:
        return Grouping({}) if self.aggregate is None else Grouping.parse(self.aggregate)

    @property
    def time_column(self) -> str | None:
        return self.grouping.time if self.time is None else self.time

    @property
    def error_kind(self) -> ErrorKind | None:
        return None if self.errors is None else parse_errors(self.errors, self.time_column)

    def measures(self, model: Factorization) -> list[Measure]:
        observed = Observations(self, model)
        terms = observed.terms

        def bound(spellings: list[str], topic: NamedTopic | None) -> dict[str, DocumentMeasure]:
            statistics = {each: document_statistic(each, self.names, topic) for each in spellings}
            return {key: measure_in(x, model, observed.panel) for key, x in statistics.items()}

        sources = bound([each for each in terms.statistics if each not in terms.each_topic], None)
        topics, notes = _outcome_topics(model, sources.values()) if terms.each_topic else ({}, [])
        outcomes = bound(terms.each_topic, next(iter(topics.values()), None))
        slopes = self._coefficients(model, observed, outcomes | sources, notes)
        estimates = self._focused(self._estimates(slopes, observed, model))
        if topics:
            estimates = _for_each_topic(estimates, len(outcomes), topics)
        return [*estimates, *map(per_document, sources.values())]

    def _coefficients(
        self,
        model: Factorization,
        observed: Observations,
        sources: dict[str, DocumentMeasure],
        topic_notes: list[str],
    ) -> Coefficients:
        terms, bound = observed.terms, sources.values()
        named = distinct_names((topic for each in bound for topic in each.named_topics), model)
        effects = observed.complete({x.name: x.values(model.shares, model.topics) for x in bound})
        variables = Variables(terms, observed.table[observed.kept], effects)
        columns = [variables.outcome, *variables.regressors]
        rows = observed.panel.documents[observed.kept]
        design = Design(
            rows=rows,
            data=np.array([each.data for each in columns]),
            sources=tuple(scaled_over(source, rows) for source in bound),
            factors=tuple(tuple(map(list(sources).index, each.statistics)) for each in columns),
            weights=observed.weights.to_numpy()[observed.kept],
            effects=effects,
        )
        items = tuple(_respelt(each.name, sources) for each in variables.regressors)
        labels = RegressionLabels(
            formula=" ".join(self.formula.split()),
            outcome=_respelt(variables.outcome.name, sources),
            terms=tuple(_respelt(each.term, sources) for each in variables.regressors),
            effects=tuple(":".join(names) for names in terms.effects),
            errors=str(self.error_kind or ""),
            weights=self.weights or "",
            where=self.where or "",
            aggregate=self.aggregate or "",
            splines=tuple(variables.splines),
            dummies=tuple(variables.dummies),
            titles=tuple(each.titles for each in columns),
            clusters=self.error_kind.columns if self.error_kind else (),
        )
        require_independent(design, items, labels.terms, model)
        if terms.all_shares:  # they sum to one, so a constant stands in for the last
            design = replace(design, share_controls=len(model.topics) - spans_constant(design))
            require_independent(design, items, labels.terms, model)
        notes = [observed.panel.note] if terms.has_shifts else []
        if self.aggregate is not None and self.weights:
            notes.append(
                f"Each group's means are weighted by {self.weights!r}, and the group then has the "
                "sum of its documents' weights."
            )
        notes += [*observed.notes, *variables.notes, *(x for each in bound for x in each.notes)]
        notes += [MEASUREMENT_NOTE] * (not design.linear) + topic_notes
        options = {"means by": self.aggregate, "weighted by": self.weights, "where": self.where}
        given = "".join(f", {words} {value}" for words, value in options.items() if value)
        return Coefficients(
            name="coefficient",
            items=items,
            description=f"{labels.formula} (N = {len(rows):,}{given})",
            focus=tuple(at for at, term in enumerate(labels.terms) if term == labels.terms[0]),
            named_topics=named,
            shares_as_regressors=not design.linear,
            notes=tuple(dict.fromkeys(notes)),
            conventions=tuple(dict.fromkeys(x for each in bound for x in each.conventions)),
            design=design,
            labels=labels,
        )

    def _estimates(
        self, slopes: Coefficients, observed: Observations, model: Factorization
    ) -> list[Estimate]:
        """The coefficients with what is known of them, any t and limits, and any R squared."""
        design, title, found = slopes.design, slopes.description, list[Estimate]()
        invariants = find_invariants(design, model)
        if slopes.items:
            outcome = [design.sources[source] for source in design.factors[0]]
            quadratic = design.linear and len(outcome) == 1 and outcome[0].quadratic
            invariant = invariants.coefficients
            found.append(replace(slopes, signed=True, invariant=invariant, quadratic=quadratic))
        if slopes.items and (kind := self.error_kind):
            t = kind.inference(slopes, observed.table[observed.kept], float(self.level))
            said = f"{kind}: {title}"
            found.append(replace(t, description=f"t statistic, {said}", invariant=invariants.t))
            for end, side in ("lower", -1), ("upper", 1):
                what = f"{end.title()} end of the {100 * self.level:g}% confidence interval, {said}"
                limit = replace(t, name=f"ci_{end}", description=what, side=side)
                found.append(replace(limit, invariant=invariants.coefficients))
        if invariants.r_squared:
            fit = recast(slopes, RSquared, name="r_squared", items=("r_squared",), focus=())
            found.append(replace(fit, description=f"R squared of {title}", invariant=(0,)))
        if not found:
            raise InputError(
                f"{self.formula!r} has no regressor to report. For a mean, use GroupMeans."
            )
        return found

    def _focused(self, estimates: list[Estimate]) -> list[Estimate]:
        if self.focus is None:
            return estimates
        wanted = [self.focus] if isinstance(self.focus, str) else list(self.focus)
        estimates = [*estimates, *curves_in_focus(estimates, wanted)]
        slopes = [each for each in estimates if not isinstance(each, RSquared)]
        for name in wanted:
            if name != "all" and not any(each.items_called(name) for each in slopes):
                raise InputError(
                    f"The focus {name!r} is not a regressor in {self.formula!r}. "
                    f"{suggestion(name, slopes[0].items if slopes else ())}{curve_advice(name)}"
                )

        def focus(estimate: Estimate) -> tuple[int, ...]:
            called = {item for name in wanted for item in estimate.items_called(name)}
            return tuple(range(len(estimate.items)) if "all" in wanted else sorted(called))

        return [replace(each, focus=focus(each)) if each in slopes else each for each in estimates]


def _respelt(name: str, sources: dict[str, DocumentMeasure]) -> str:
    """formulaic changes the quotes round a share's keywords."""
    for spelling, source in sources.items():
        if spelling.startswith("share("):
            name = name.replace(spelling, source.name)
    return name


def _outcome_topics(
    model: Factorization, regressors: Iterable[DocumentMeasure]
) -> tuple[dict[int, NamedTopic], list[str]]:
    """The topics that get a regression, by number, and notes on those that do not."""
    named = {}
    for number in range(len(model.topics)):
        with suppress(InputError):  # no term sets it apart
            named[number] = name_topic(number, model)
    taken = {topic.locate(model.topics) for each in regressors for topic in each.named_topics}
    reasons = {
        "no term is more probable in them than in every other topic, as when a topic is unused "
        "or a duplicate": set(range(len(model.topics))) - named.keys(),
        "their share is a regressor": taken,
    }
    notes = [
        f"These topics have no regression, because {reason}: {listing(sorted(numbers), 20)}."
        for reason, numbers in reasons.items()
        if numbers
    ]
    if not (left := {number: topic for number, topic in named.items() if number not in taken}):
        raise InputError(f"No topic is left to be the outcome. {' '.join(notes)}")
    return left, notes


def _for_each_topic(
    estimates: list[Estimate], outcomes: int, topics: dict[int, NamedTopic]
) -> list[Estimate]:
    """Each of one topic's estimates for every topic in turn. The ``outcomes`` lead the sources."""
    design, others = estimates[0].design, estimates[0].named_topics[1:]
    own, shared = design.sources[:outcomes], design.sources[outcomes:]
    designs = {
        number: replace(design, sources=(*(with_topic(each, topic) for each in own), *shared))
        for number, topic in topics.items()
    }
    return [
        replace(estimate, topic=number, design=designs[number], named_topics=(topic, *others))
        for estimate in estimates
        for number, topic in topics.items()
    ]
