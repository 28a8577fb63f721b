"""A linear regression with statistics or shares on either side."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from formulaic.parser.types import Factor, Term
from pandas.api.types import is_numeric_dtype

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError, listing, require_fraction
from topicbounds.core.metadata.columns import cell, column, group_codes, numbers
from topicbounds.core.metadata.expressions import selection
from topicbounds.core.metadata.parsing import as_text
from topicbounds.core.model import Factorization
from topicbounds.statistics.language import build, document_statistic
from topicbounds.statistics.measure import Measure, NamedTopic, Statistic, recast, spelled
from topicbounds.statistics.naming import Names, distinct_names, name_topic
from topicbounds.statistics.panel import CALENDAR, Panel, calendar_periods
from topicbounds.statistics.per_document import DocumentMeasure
from topicbounds.statistics.regression.estimates import (
    Coefficients,
    Estimate,
    RegressionLabels,
    RSquared,
    focused,
    with_curves,
)
from topicbounds.statistics.regression.formula import Shift, Terms
from topicbounds.statistics.regression.invariants import (
    invariant_items,
    refuse_order_dependence,
    spans_constant,
)
from topicbounds.statistics.regression.least_squares import Design, overlap, singletons
from topicbounds.statistics.regression.standard_errors import ErrorKind, parse_errors
from topicbounds.statistics.regression.syntax import split
from topicbounds.statistics.regression.variables import Coder, Variables, require_independent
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
    def grouping(self) -> dict[str, str]:
        return {} if self.aggregate is None else parse_grouping(self.aggregate)

    @property
    def time_column(self) -> str | None:
        """The one stated, or else that which orders the groups, where that is plain."""
        if self.time is not None:
            return self.time
        candidates = [name for name, period in self.grouping.items() if period] or [*self.grouping]
        return candidates[0] if len(candidates) == 1 else None

    @property
    def error_kind(self) -> ErrorKind | None:
        return None if self.errors is None else parse_errors(self.errors, self.time_column)

    def with_period_starts(self, metadata: pd.DataFrame) -> pd.DataFrame:
        starts = {
            name: calendar_periods(column(metadata, name), period).dt.start_time
            for name, period in self.grouping.items()
            if period
        }
        return metadata.assign(**starts)

    def measures(self, model: Factorization) -> list[Measure]:
        observed = Observations(self, model)
        terms = observed.terms

        def bound(spellings: list[str], topic: int | None) -> dict[str, DocumentMeasure]:
            statistics = {each: document_statistic(each, self.names, topic) for each in spellings}
            return {key: measure_in(x, model, observed.panel) for key, x in statistics.items()}

        sources = bound([each for each in terms.statistics if each not in terms.each_topic], None)
        topics, notes = _outcome_topics(model, sources.values()) if terms.each_topic else ({}, [])
        outcomes = bound(terms.each_topic, next(iter(topics), None))
        slopes = self._coefficients(model, observed, outcomes | sources)
        estimates = self._estimates(replace(slopes, notes=(*slopes.notes, *notes)), observed, model)
        if self.focus is not None:
            wanted = [self.focus] if isinstance(self.focus, str) else list(self.focus)
            estimates = focused(with_curves(estimates, wanted), wanted, f" in {self.formula!r}")
        if topics:
            estimates = _for_each_topic(estimates, len(outcomes), topics)
        return [*estimates, *map(per_document, sources.values())]

    def _coefficients(
        self, model: Factorization, observed: "Observations", sources: dict[str, DocumentMeasure]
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
        if terms.all_shares:  # they sum to one, so a constant stands in for the last
            design = replace(design, share_controls=len(model.topics) - spans_constant(design))
        require_independent(design, items, labels.terms, model)
        refuse_order_dependence(design)
        notes = [observed.panel.note] if terms.has_shifts else []
        if self.aggregate is not None and self.weights:
            notes.append(
                f"Each group's means are weighted by {self.weights!r}, and the group then has the "
                "sum of its documents' weights."
            )
        notes += [*observed.notes, *variables.notes, *(x for each in bound for x in each.notes)]
        notes += [MEASUREMENT_NOTE] * (not design.linear)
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
        self, slopes: Coefficients, observed: "Observations", model: Factorization
    ) -> list[Estimate]:
        """The coefficients with what is known of them, any t and limits, and any R squared."""
        design, title, found = slopes.design, slopes.description, list[Estimate]()
        if slopes.items:
            outcome = [design.sources[source] for source in design.factors[0]]
            quadratic = design.linear and len(outcome) == 1 and outcome[0].quadratic
            found.append(replace(slopes, signed=True, quadratic=quadratic))
        if slopes.items and (kind := self.error_kind):
            t = kind.inference(slopes, observed.table[observed.kept], float(self.level))
            said = f"{kind}: {title}"
            found.append(replace(t, description=f"t statistic, {said}"))
            for end, side in ("lower", -1), ("upper", 1):
                what = f"{end.title()} end of the {100 * self.level:g}% confidence interval, {said}"
                found.append(replace(t, name=f"ci_{end}", description=what, side=side))
        fit = recast(slopes, RSquared, name="r_squared", items=("r_squared",), focus=())
        if invariant_items(fit, len(model.topics)):
            found.append(replace(fit, description=f"R squared of {title}"))
        if not found:
            raise InputError(
                f"{self.formula!r} has no regressor to report. For a mean, use GroupMeans."
            )
        return [replace(x, invariant=invariant_items(x, len(model.topics))) for x in found]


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


def parse_grouping(text: str) -> dict[str, str]:
    """What to aggregate by: each column, and for dates the calendar period (else "")."""
    spellings = {x: partial(lambda period, column: (column, period), x) for x in CALENDAR}
    advice = f'Write it like "firm, quarter(date)". The periods are {", ".join(CALENDAR)}.'
    if not (keys := build(f"by({text})", {**spellings, "by": lambda *keys: keys}, advice)):
        raise InputError(f"There is nothing to aggregate by. {advice}")
    pairs = (key if isinstance(key, tuple) else (key, "") for key in keys)
    return {str(name): period for name, period in pairs}


class Observations:
    """A row for each document or group. ``table`` has every row that a lag can reach, and ``kept``
    says which are still in the sample. There is a note for each reason that some are out."""

    def __init__(self, regression: Regression, model: Factorization) -> None:
        grouping, time, where = regression.grouping, regression.time_column, regression.where
        self.terms = terms = Terms(regression.formula, model.metadata)
        if terms.all_shares and grouping:
            raise InputError("`shares` as controls cannot be aggregated. Name each: share(0) + ...")
        others = [name for names in terms.effects for name in names]
        others += regression.error_kind.columns if regression.error_kind else ()
        labels = [*others, *grouping, *filter(None, [time, regression.unit])]
        every = np.ones(len(model.documents), dtype=bool)
        chosen, unknown = (every, ~every) if where is None else selection(model.metadata, where)
        metadata = regression.with_period_starts(model.metadata)
        columns = {name: column(metadata, name) for name in labels}
        self.table = pd.DataFrame(columns | terms.columns(metadata, chosen), list(model.documents))
        self.kept, self.notes = chosen | unknown, list[str]()
        self.leave_out(unknown, f"with a missing value in the filter {where!r}")
        self.weights = pd.Series(1.0, self.table.index)
        if regression.weights:
            self.weights = numbers(column(model.metadata, regression.weights))
        panel = Panel(np.arange(len(self.table)))
        if grouping:
            averaged = {name for name, raw in terms.categories().items() if not raw} - set(labels)
            panel = self._aggregate(list(grouping), averaged, bool(regression.weights))
        self.panel = replace(panel, time=self.table.get(time), unit=self.table.get(regression.unit))
        for name, shift in terms.stand_ins.shifts.items():
            self.table[name] = self._shifted(name, shift)
        self.table = self.table[list(dict.fromkeys([*others, *terms.inputs]))]

    def complete(self, statistics: Mapping[str, Array]) -> tuple[Array, ...]:
        """Settle the sample, given each statistic's values by document. Return the level numbers
        of its fixed effects, of which an intercept is one."""
        self._keep_complete(self.table)
        for name, values in statistics.items():
            self.leave_out(np.isnan(values[self.panel.documents]), f"with no {name}")
        self._keep_weighted()
        if not self.terms.effects:
            return (np.zeros(self.kept.sum(), dtype=np.int64),) * self.terms.intercept
        effects = [self._levels(names) for names in self.terms.effects]
        alone = np.zeros(len(self.kept), dtype=bool)
        alone[self.kept] = single = singletons(effects)
        self.leave_out(alone, "alone in a level of a fixed effect")
        return tuple(overlap([each[~single]]) for each in effects)

    def leave_out(self, rows: Array, reason: str) -> None:
        if not (leaving := rows & self.kept).any():
            return
        self.kept &= ~leaving
        if not self.kept.any():
            raise InputError(
                f"No document is left for the regression once those {reason} are out. Check that "
                "column, or remove it."
            )
        ids = listing(self.table.index[leaving], 20)
        self.notes.append(f"Left out of the regression, but not the topic model, {reason}: {ids}.")

    def _keep_complete(self, table: pd.DataFrame) -> None:
        for name, values in table.items():
            self.leave_out(values.isna().to_numpy(), f"with {name!r} missing")

    def _keep_weighted(self) -> None:
        self._keep_complete((weights := self.weights).to_frame())
        if (bad := self.kept & ~weights.between(0, np.inf, "left").to_numpy()).any():
            raise InputError(f"{cell(weights[bad])}. A weight must be finite and not negative.")
        self.leave_out((weights == 0).to_numpy(), f"with a {weights.name!r} of zero")

    def _levels(self, names: list[str]) -> Array:
        return overlap([group_codes(self.table[name][self.kept])[0] for name in names])

    def _aggregate(self, keys: list[str], averaged: set[str], weighted: bool) -> Panel:
        """Turn the rows into groups, in the order in which they first appear. Each has the mean of
        the ``averaged`` columns of numbers, and its one value of the others."""
        self._keep_complete(self.table[keys])
        self._keep_weighted()
        groups, places = pd.factorize(self._levels(keys))[0], np.full(len(self.kept), -1)
        places[self.kept] = groups
        leaders = np.flatnonzero(self.kept)[np.unique(groups, return_index=True)[1]]
        panel = Panel(leaders, places, self.weights.to_numpy())
        table, weights = self.table[self.kept], self.weights.to_numpy()[self.kept]
        collapsed = table.groupby(groups).first()
        for name, values in table.items():
            first, known = collapsed[name].to_numpy()[groups], values.notna().to_numpy()
            if name in averaged and is_numeric_dtype(values):
                # About the first value, so that the mean of a constant is exactly that constant.
                gaps = np.bincount(groups, np.where(known, values.to_numpy() - first, 0) * weights)
                collapsed[name] += gaps / np.maximum(np.bincount(groups, known * weights), 1e-300)
            elif (differs := values.to_numpy()[known] != first[known]).any():
                raise InputError(
                    f"{cell(values[known][differs])}, and something else for others of its group, "
                    "so the group has no one value. Aggregate by that column too, or leave it out.",
                    see="--aggregate",
                )
        ids = zip(*(map(as_text, collapsed[name]) for name in keys), strict=True)
        self.table = collapsed.set_axis(pd.Index([" ".join(each) for each in ids]))
        totals = np.bincount(groups, weights) if weighted else 1.0
        self.weights = pd.Series(totals, self.table.index, name=self.weights.name)
        self.kept = np.ones(len(collapsed), dtype=bool)
        return panel

    def _shifted(self, name: str, shift: Shift) -> pd.Series:
        """A lag or difference of a column, or of an expression in the rows that have its inputs."""
        table, earlier, inputs = self.table, self.panel.earlier(shift.periods), shift.of.inputs
        if shift.of.factor.eval_method is Factor.EvalMethod.LOOKUP:
            values = table[next(iter(inputs))]
        else:
            known = table[list(inputs)].notna().all(axis=1).to_numpy()
            computed, _ = Coder(self.terms, table[known], inputs).matrix([Term([shift.of.factor])])
            if computed.shape[1] != 1:
                raise InputError(f"{name} must be of one column. Put C() or the spline outside it.")
            values = pd.Series(np.nan, table.index)
            values[known] = computed[:, 0]
        before = values.iloc[earlier].set_axis(table.index).where(earlier >= 0)
        return numbers(values) - numbers(before) if shift.difference else before
