"""A result's regressions in one table: a column a regression, and a row a regressor.

With ``shares ~ x`` there is a regression for each topic, so each regressor has a row a topic.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import nan

import pandas as pd

from topicbounds.corrections.findings import (
    NO_REFITS,
    AuditedCoefficient,
    Conclusion,
    Counterpart,
    Span,
)
from topicbounds.corrections.regressions import CONTROL, JUDGED, PREDICTION, AuditedRegression
from topicbounds.report.names import Names, VariableLabels
from topicbounds.report.table import Cell, Column, JournalTable, Place
from topicbounds.results.audit import Audit, overall_of
from topicbounds.results.audit_narrative import FEW, short_verdict
from topicbounds.results.bounds import Bounds
from topicbounds.results.phrases import capital, joined
from topicbounds.results.rows import Role
from topicbounds.results.wording import counted
from topicbounds.statistics.regression.estimates import Coefficients

MOST_ROWS = 400  # of one regression, in a panel
MOST_LEVELS = 3  # in a run, a control with more dummies than this is only said to be included
LEAST_WEIGHT = 0.2  # of a recurring topic in one that does not recur, for it to get a row
NOT_OPTIMISED = "\N{DAGGER}"
CORRECTED, USUAL = "Panel A: Corrected estimates", "Panel B: Usual estimates"
ONE_FIT = "Panel C: Corrected for document length at this one fit"
_CODED = "Coded documents"
_SAMPLE = ("Observations", "Observations, panel B", "Clusters", "Clusters, panel B")
_LAST = (*_SAMPLE, _CODED, "Standard errors", "Verdict")  # rows of the foot, after all the others
_PANELS = (  # without and with coded()
    "is corrected for error in the topic shares, and its intervals allow for sampling and for the "
    "topic model; panel B takes the fitted shares as given",
    "is from the codes and from predictions of the uncoded documents; panel B puts the share of "
    "the nearest topic in the codes' place",
)
_MEANINGS = {
    Conclusion.HOLDS: "A result holds if its interval excludes zero and no check undoes it.",
    Conclusion.REVERSED: "A reversed result is clear, but the usual estimate has the other sign.",
    Conclusion.FRAGILE: "A fragile result seems clear until the step named is allowed for.",
    Conclusion.NOT_IDENTIFIED: "A sign is not identified if equivalent topic models give both.",
    Conclusion.CANNOT_TELL: "Where we cannot tell, no overall interval is valid.",
}


def regression_table(
    result: Audit | Bounds, *, labels: VariableLabels = None, controls: bool = True
) -> JournalTable:
    """One table of all the regressions in an audit or a run, a numbered column each.

    result: a finished audit or run.
    labels: what to call columns, terms of the formulas and topics, as in
        ``{"pid": "Party", "share(oil)": "Oil", 0: "Jobs"}``.
    controls: whether the regressors that are not in focus get rows, or only a "Yes".

    Returns a table that prints, shows in a notebook, and has ``to_latex()``, ``to_html()`` and
    ``tidy()``.
    """
    names = Names(result, labels)
    if isinstance(result := names.result, Audit):
        columns = [_of_audit(result, names, each, controls) for each in names.regressions]
        notes = _audit_notes(result, names)
    else:
        columns = [_of_run(result, names, each, controls) for each in names.regressions]
        notes = _run_notes(result, names, [x for each in columns for x in each.cells.values()])
    places = list(dict.fromkeys(place for each in columns for place in each.cells))
    groups = list(dict.fromkeys(["", *(x.regressor for x in places if x.topic)]))
    places.sort(key=lambda x: (x.panel, groups.index(x.topic and x.regressor)))
    foot = list(dict.fromkeys(x for each in columns for x, y in each.foot.items() if y))
    foot.sort(key=lambda name: [*(x == name.partition(" on ")[0] for x in reversed(_LAST))])
    for own, usual in (_SAMPLE[:2], _SAMPLE[2:]):
        if usual in foot and all(x.foot[own] == x.foot[usual] for x in columns):
            foot.remove(usual)
    return JournalTable(columns, places, foot, " ".join(dict.fromkeys(filter(None, notes))))


def _of_audit(
    result: Audit, names: Names, family: Sequence[Coefficients], controls: bool
) -> Column:
    first, regressions = family[0], result.stored.regressions
    assert isinstance(first, AuditedRegression)
    own = [x for x in result.coefficients if x.statistic == first.name and x.role != PREDICTION]
    if not controls or len(own) > MOST_ROWS:
        own = [each for each in own if each.role in JUDGED]
    if first.topic is not None:
        own.sort(key=lambda each: each.role == CONTROL)
    called, cells, verdicts = _regressors(names, first, (x.item for x in own)), {}, {}
    in_cells = first.topic is not None or sum(each.role in JUDGED for each in own) > FEW
    for each in own:
        row = called[each.item], names.topic(regressions[each.regression])
        cells[Place(CORRECTED, *row)] = _overall(each, in_cells)
        if each.usual.known:
            cells[Place(USUAL, *row)] = Cell(each.usual.estimate, each.usual_error)
        if at_one_fit(each).known:
            cells[Place(ONE_FIT, *row)] = Cell(**each.corrected._asdict())
        if each.role in JUDGED and not in_cells:
            verdicts[f"Verdict on {row[0]}"] = capital(short_verdict(each))
    answer = result.stored.answer
    for part in _counterparts(result):
        if (whole := answer.coefficients[part.of]).statistic == first.name:
            place = Place(CORRECTED, called[whole.item], f"recurring: {part.words}")
            cells[place] = _overall(answer.coefficients[part.finding], True)
    pair = first.corrected, first
    sizes = [len(each.design.rows) for each in pair]
    clusters = [_clusters(each.variance.clusters) for each in pair]
    foot = _foot(names, first, called) | dict(zip(_SAMPLE, [*sizes, *clusters], strict=True))
    foot[_CODED] = own[0].codes.coded or ""
    foot |= {"Standard errors": capital(names(first.errors))} | verdicts
    return Column(names.number(first), names.outcome(first), cells, foot)


def _overall(found: AuditedCoefficient, in_cell: bool) -> Cell:
    """A few regressors' verdicts stand in the foot, and any others in their cells."""
    overall = overall_of(found)
    unjudged = "" if overall.known else str(Conclusion.CANNOT_TELL)
    verdict = short_verdict(found) if found.role in JUDGED else unjudged
    p_holm = found.p_holm if overall.known else nan
    return Cell(**overall._asdict(), p_holm=p_holm, verdict=verdict * in_cell)


def at_one_fit(found: AuditedCoefficient) -> Span:
    """The corrected estimate, where there are no counts to take it further."""
    return found.corrected if found.obstacle.brief == NO_REFITS.brief else Span()


def _counterparts(result: Audit) -> list[Counterpart]:
    return [each for each in result.stored.answer.counterparts if each.weight >= LEAST_WEIGHT]


def _clusters(counts: Sequence[int]) -> str | int:
    return counts[0] if len(counts) == 1 else " and ".join(f"{each:,}" for each in counts)


def _of_run(result: Bounds, names: Names, family: Sequence[Coefficients], controls: bool) -> Column:
    first, rows = family[0], result.rows
    rows = rows[(rows["statistic"] == first.name) & (rows["role"] == Role.COEFFICIENT)]
    rows = rows[~rows["basis"]]
    terms = dict(zip(first.items, first.labels.terms if first.labels else first.items, strict=True))
    few = rows["item"].map(terms).map(Counter(terms.values())) <= MOST_LEVELS
    controls &= first.topic is None
    rows = rows[rows["focus"] | few & (controls or not rows["focus"].any())].head(MOST_ROWS)
    called, cells = _regressors(names, first, rows["item"]), {}
    for row in rows.itertuples():
        ends = (0.0 if abs(x) <= row.rounding else x for x in (row.estimate, row.lower, row.upper))
        estimate, lower, upper = ends
        outer = (row.outer_lower, row.outer_upper) if row.focus else (nan, nan)
        place = Place("", called[row.item], names.topic(result.run.measures[row.measure]))
        mark = NOT_OPTIMISED * (row.search == "pooled")
        cells[place] = Cell(
            estimate, row.standard_error, lower, upper, outer[0], outer[1], mark=mark
        )
    foot = _foot(names, first, called) | {_SAMPLE[0]: len(first.design.rows)}
    return Column(names.number(first), names.outcome(first), cells, foot)


def _regressors(names: Names, measure: Coefficients, items: Iterable[str]) -> dict[str, str]:
    """Two that have one label are told apart, or one's row would be lost."""
    called = {item: names.regressor(measure, item) for item in dict.fromkeys(items)}
    counts = Counter(called.values())
    return {item: x + f" ({item})" * (counts[x] > 1) for item, x in called.items()}


def _foot(names: Names, measure: Coefficients, listed: Iterable[str]) -> dict[str, str | int]:
    """What else is in one regression."""
    foot: dict[str, str | int] = {}
    if labels := measure.labels:
        sets = {x.first: f"{capital(x.family)} in {names(x.column)}" for x in labels.splines}
        sets |= {x.first: f"Dummies for {names(x.column)}" for x in labels.dummies if x.levels[1:]}
        for at, (item, term) in enumerate(zip(measure.items, labels.terms, strict=True)):
            if item not in listed and labels.terms.index(term) == at:
                foot[sets.get(at) or names.regressor(measure, item)] = "Yes"
        foot |= {f"{capital(names(each))} fixed effects": "Yes" for each in labels.effects}
        foot |= {"Weights": names(labels.weights), "Means by": names(labels.aggregate)}
    return foot | {"All topic shares": "Yes" * bool(measure.design.share_controls)}


def by_column(names: Names, sentence: str, words: Callable[[Coefficients], str]) -> Iterator[str]:
    """The sentence for each thing that ``words`` says, with the columns where it is not all."""
    found: dict[str, list[str]] = {}
    for first, *_ in names.regressions:
        found.setdefault(words(first), []).append(names.number(first))
    for said, numbers in found.items():
        if said:
            yield sentence.format(f" in {joined(numbers)}" * (len(found) > 1), said)


def sample_notes(names: Names) -> Iterator[str]:
    """On the errors, and on who is left out."""

    def dropped(measure: Coefficients) -> str:
        if not isinstance(measure, AuditedRegression):
            return ""
        usual, own = len(measure.design.rows), len(measure.corrected.design.rows)
        return (own < usual) * (
            f"{own:,} of the {usual:,} observations, since the correction needs documents of at "
            f"least {counted(measure.length, 'word')}"
        )

    yield from by_column(names, "Standard errors{} are {}.", names.errors)
    yield from by_column(
        names, "The sample{} has {}.", lambda x: names(x.labels.where) if x.labels else ""
    )
    yield from by_column(names, "The corrected estimates{} rest on {}.", dropped)


def _audit_notes(result: Audit, names: Names) -> Iterator[str]:
    findings = result.findings
    yield "Each topic has its own regression." * any(x.topic is not None for x in findings)
    yield (
        f"Brackets hold {100 * findings[0].level:g}% intervals, and parentheses standard errors."
    )
    yield from by_column(
        names, "Panel A{} {}.", lambda x: _PANELS[bool(getattr(x, "coding", None))]
    )
    if any(at_one_fit(each).known for each in findings):
        yield "Panel C allows neither for other fits nor for error in the topics."
    yield from sample_notes(names)
    shown = findings + [result.stored.answer.coefficients[x.finding] for x in _counterparts(result)]
    yield from (said for x, said in _MEANINGS.items() if any(y.verdict is x for y in shown))
    if _counterparts(result):
        yield (
            "A topic that most refits lack is not found. A row marked recurring has, in its place, "
            "a topic of the refits that is a large part of it."
        )
    if any(pd.notna(each.p_holm) for each in findings):
        yield "The verdicts allow for testing every topic, by Holm's method; the intervals do not."
    if any(each.borderline for each in shown):
        yield "A borderline verdict could well change with another seed."
    for words in filter(None, (each.followed for each in findings)):
        yield f"Panel A is for the recurring topic that the keywords lead to: {words}."
    yield from (each.fact for each in result.narrator.cautions())


def _run_notes(result: Bounds, names: Names, cells: Sequence[Cell]) -> Iterator[str]:
    run = result.run
    yield "Each topic has its own regression." * any(x[1:] for x in names.regressions)
    yield "Parentheses hold standard errors." * any(pd.notna(x.std_error) for x in cells)
    yield from sample_notes(names)
    over = (
        "fits near the best" if run.request.by_likelihood else "observationally equivalent models"
    )
    averaged = not run.request.by_likelihood and run.outcome.count > 1
    yield (
        f"Brackets hold the range found over {over}"
        + f"; all figures are means over {run.outcome.count:,} draws" * averaged
        + "."
    )
    if any(pd.notna(each.outer_lower) for each in cells):
        yield "Braces hold bounds that are proved to contain the identified set."
    if any(each.mark for each in cells):
        yield f"{NOT_OPTIMISED} This range was not optimised, and is probably much too narrow."
    if max(Counter(result.rows.query("focus")["statistic"]).values(), default=0) > MOST_ROWS:
        yield f"A regression shows at most {MOST_ROWS} rows; ranges.csv has them all."
