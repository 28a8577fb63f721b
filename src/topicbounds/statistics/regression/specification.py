"""A linear regression with statistics or shares on either side."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, listing, require_fraction, suggestion
from topicbounds.core.model import Factorization
from topicbounds.statistics.language import document_statistic
from topicbounds.statistics.measure import Measure, NamedTopic, Statistic
from topicbounds.statistics.naming import Names, distinct_names, name_every_topic
from topicbounds.statistics.per_document import DocumentMeasure
from topicbounds.statistics.registry import spelled
from topicbounds.statistics.regression.curves import curve_advice, curves_in_focus
from topicbounds.statistics.regression.estimates import (
    Coefficients,
    Estimate,
    Inference,
    RegressionLabels,
    RSquared,
)
from topicbounds.statistics.regression.formula import Terms, has_shifts
from topicbounds.statistics.regression.invariants import Invariants, find_invariants, spans_constant
from topicbounds.statistics.regression.least_squares import Design
from topicbounds.statistics.regression.observations import (
    Grouping,
    Observations,
    observe,
    require_independent,
)
from topicbounds.statistics.regression.standard_errors import ErrorKind, parse_errors
from topicbounds.statistics.regression.variables import Variables
from topicbounds.statistics.transforms import measure_in, per_document, scaled_over

MEASUREMENT_NOTE = (
    "A regressor is computed from estimated shares. In short documents they are noisy, which "
    "biases coefficients and errors: a separate problem, which these ranges do not cover."
)


@spelled("regression")
@dataclass(frozen=True)
class Regression(Statistic):
    """Least squares from a formula such as ``"herfindahl ~ x + z | firm + year"``.

    Parameters
    ----------
    formula
        ``outcome ~ regressors | fixed effects``, with a statistic on either side. The outcome
        ``shares`` gives one regression for each topic.
    focus
        The regressors whose ranges are optimised: by default, the first. ``"curve(day)"`` adds
        and optimises the fitted curve of a spline in ``day``.
    errors
        Adds t and the confidence interval: "classical", "hc1", "cluster(firm)",
        "cluster(firm, year)", "crv3(firm)", "newey_west(4)" or "driscoll_kraay(4)".
    weights
        A metadata column of weights, as Stata's ``aweight``.
    where
        A filter on the documents, such as ``"year >= 1990"``.
    time, unit
        The metadata columns of the period and of the panel's unit, for ``lag`` and ``diff``.
        ``time`` also orders Newey-West and Driscoll-Kraay errors, and an audit's default errors
        allow for both.
    aggregate
        Columns or calendar periods, such as ``"firm, quarter(date)"``. The statistics and the
        columns are averaged over each group, and the groups are the observations.
    level
        Of the confidence intervals.
    names
        Labels for topics, each with its keywords.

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
        has_shifts(self.formula)
        require_fraction("level", self.level)
        for option in ("weights", "time", "unit", "aggregate"):
            if not isinstance(getattr(self, option), str | None):
                raise InputError(f"{option} must be the name of a metadata column.")
        self.error_kind  # noqa: B018 (so that a wrong spelling is refused at once)

    @property
    def grouping(self) -> Grouping | None:
        return None if self.aggregate is None else Grouping.parse(self.aggregate)

    @property
    def time_column(self) -> str | None:
        grouping = self.grouping
        return grouping.time if grouping and self.time is None else self.time

    @property
    def error_kind(self) -> ErrorKind | None:
        return None if self.errors is None else parse_errors(self.errors, self.time_column)

    def measures(self, model: Factorization) -> list[Measure]:
        terms = Terms(self.formula, model.metadata, timed=self.time_column is not None)
        observed = self.observe(model, terms)

        def bound(spellings: list[str], topic: NamedTopic | None) -> dict[str, DocumentMeasure]:
            statistics = {each: document_statistic(each, self.names, topic) for each in spellings}
            return {key: measure_in(x, model, observed.panel) for key, x in statistics.items()}

        sources = bound([each for each in terms.statistics if each not in terms.each_topic], None)
        if terms.each_topic:
            topics, notes = outcome_topics(model, sources.values())
            outcomes = {number: bound(terms.each_topic, topic) for number, topic in topics.items()}
            first = self._regression(model, terms, observed, outcomes[min(outcomes)] | sources)
            by_topic = {number: tuple(each.values()) for number, each in outcomes.items()}
            estimates = for_each_topic(first, by_topic, notes)
        else:
            estimates = self._regression(model, terms, observed, sources)
        return [*estimates, *map(per_document, sources.values())]

    def observe(self, model: Factorization, terms: Terms) -> Observations:
        if terms.all_shares and self.aggregate is not None:
            raise InputError("`shares` as controls cannot be aggregated. Name each: share(0) + ...")
        others = [name for names in terms.effects for name in names]
        return observe(
            model,
            terms,
            others + list(self.error_kind.columns if self.error_kind else ()),
            grouping=self.grouping,
            where=self.where,
            weights=self.weights,
            time=self.time_column,
            unit=self.unit,
        )

    def _regression(
        self,
        model: Factorization,
        terms: Terms,
        observed: Observations,
        sources: dict[str, DocumentMeasure],
    ) -> list[Estimate]:
        named = distinct_names((t for s in sources.values() for t in s.named_topics), model)
        kept, effects = _sample(model, terms, observed, sources)
        table, rows = observed.table[kept], observed.panel.documents[kept]
        variables = Variables(terms, table, effects)
        columns = [variables.outcome, *variables.regressors]
        weights = observed.weights
        design = Design(
            rows=rows,
            data=np.array([each.data for each in columns]),
            sources=tuple(scaled_over(source, rows) for source in sources.values()),
            factors=tuple(tuple(map(list(sources).index, each.statistics)) for each in columns),
            weights=np.ones(len(rows)) if weights is None else weights.to_numpy()[kept],
            effects=effects,
        )
        items = tuple(_respelt(each.name, sources) for each in variables.regressors)
        labels = self._labels(terms, variables, sources)
        require_independent(design, items, labels.terms, model)
        if terms.all_shares:  # they sum to one, so a constant stands in for the last
            design = replace(design, share_controls=len(model.topics) - spans_constant(design))
            require_independent(design, items, labels.terms, model)
        notes = [*self._assumptions(observed), *observed.sample.notes, *variables.notes]
        notes += [note for source in sources.values() for note in source.notes]
        common = {
            "items": items,
            "focus": tuple(at for at, term in enumerate(labels.terms) if term == labels.terms[0]),
            "named_topics": named,
            "shares_as_regressors": not design.linear,
            "notes": tuple(dict.fromkeys(notes + [MEASUREMENT_NOTE] * (not design.linear))),
            "conventions": tuple(dict.fromkeys(x for s in sources.values() for x in s.conventions)),
            "design": design,
            "labels": labels,
        }
        return self._focused(self._estimates(common, table, find_invariants(design, model)))

    def _labels(
        self, terms: Terms, variables: Variables, sources: dict[str, DocumentMeasure]
    ) -> RegressionLabels:
        return RegressionLabels(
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
            titles=tuple(each.titles for each in (variables.outcome, *variables.regressors)),
            clusters=self.error_kind.columns if self.error_kind else (),
        )

    def _assumptions(self, observed: Observations) -> list[str]:
        notes = [observed.panel.note] if self.time_column and has_shifts(self.formula) else []
        if self.aggregate is not None and self.weights:
            notes.append(
                f"Each group's means are weighted by {self.weights!r}, and the group then has the "
                "sum of its documents' weights."
            )
        return notes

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

    def _estimates(
        self, common: dict[str, Any], table: pd.DataFrame, invariants: Invariants
    ) -> list[Estimate]:
        design: Design = common["design"]
        options = [f"N = {len(table):,}"]
        options += [f"means by {self.aggregate}"] * bool(self.aggregate)
        options += [f"weighted by {self.weights}"] * bool(self.weights)
        options += [f"where {self.where}"] * bool(self.where)
        title = f"{' '.join(self.formula.split())} ({', '.join(options)})"
        found: list[Estimate] = []
        if common["items"]:
            outcome = [design.sources[source] for source in design.factors[0]]
            found.append(
                Coefficients(
                    name="coefficient",
                    description=title,
                    signed=True,
                    invariant=invariants.coefficients,
                    quadratic=design.linear and len(outcome) == 1 and outcome[0].quadratic,
                    **common,
                )
            )
            found += self._inference(common, table, invariants, title)
        if invariants.r_squared:
            single: dict[str, Any] = common | {"items": ("r_squared",), "focus": ()}
            description = f"R squared of {title}"
            found.append(
                RSquared(name="r_squared", description=description, invariant=(0,), **single)
            )
        if not found:
            raise InputError(
                f"{self.formula!r} has no regressor to report. For a mean, use GroupMeans."
            )
        return found

    def _inference(
        self, common: dict[str, Any], table: pd.DataFrame, invariants: Invariants, title: str
    ) -> list[Estimate]:
        if (error_type := self.error_kind) is None:
            return []
        design: Design = common["design"]
        variance, convention = error_type.variance(table, design, float(self.level))
        common = common | {
            "variance": variance,
            "conventions": (*common["conventions"], convention),
            "warnings": error_type.warnings(variance, design, common["focus"]),
        }
        interval = f"end of the {100 * self.level:g}% confidence interval"
        return [
            Inference(
                name=name,
                description=f"{what}, {error_type}: {title}",
                invariant=invariants.coefficients if side else invariants.t,
                side=side,
                **common,
            )
            for name, side, what in [
                ("t", 0, "t statistic"),
                ("ci_lower", -1, f"Lower {interval}"),
                ("ci_upper", 1, f"Upper {interval}"),
            ]
        ]


def _sample(
    model: Factorization, terms: Terms, observed: Observations, sources: dict[str, DocumentMeasure]
) -> tuple[Array, tuple[Array, ...]]:
    """Which observations are in the sample, and the level numbers of its fixed effects."""
    sample = observed.sample
    sample.keep_complete(observed.table)
    for source in sources.values():
        values = source.values(model.shares, model.topics)[observed.panel.documents]
        sample.leave_out(np.isnan(values), f"with no {source.name}")
    sample.keep_weighted(observed.weights)
    if terms.effects:
        effects = sample.fixed_effects(observed.table, terms.effects)
    else:
        effects = (np.zeros(sample.kept.sum(), dtype=np.int64),) * terms.intercept
    return sample.kept, effects


def _respelt(name: str, sources: dict[str, DocumentMeasure]) -> str:
    """formulaic changes the quotes round a share's keywords."""
    for spelling, source in sources.items():
        if spelling.startswith("share("):
            name = name.replace(spelling, source.name)
    return name


def outcome_topics(
    model: Factorization, regressors: Iterable[DocumentMeasure]
) -> tuple[dict[int, NamedTopic], list[str]]:
    """The topics that get a regression, by number, and notes on those that do not."""
    named = name_every_topic(model)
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


def for_each_topic(
    estimates: Sequence[Estimate],
    outcomes: Mapping[int, tuple[DocumentMeasure, ...]],
    notes: Sequence[str],
) -> list[Estimate]:
    """Each of one topic's estimates for every topic in turn. ``outcomes`` lead the sources."""
    design = estimates[0].design
    shared = design.sources[len(outcomes[min(outcomes)]) :]
    designs = {
        number: replace(design, sources=(*(scaled_over(x, design.rows) for x in own), *shared))
        for number, own in outcomes.items()
    }
    return [
        replace(
            estimate,
            topic=number,
            design=designs[number],
            named_topics=(own[0].named_topics[0], *estimate.named_topics[1:]),
            notes=(*estimate.notes, *notes),
        )
        for estimate in estimates
        for number, own in outcomes.items()
    ]
