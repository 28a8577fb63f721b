"""A result's regressions in one table: a column a regression, and a row a regressor.

With ``shares ~ x`` there is a regression for each topic, so each regressor has a row a topic.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import nan
from typing import Any

import pandas as pd

from topicbounds.core.model import POINT_FITS
from topicbounds.corrections.correction import CONTROL, JUDGED, PREDICTION, AuditedRegression
from topicbounds.corrections.findings import NO_REFITS, AuditedCoefficient, Conclusion, Span
from topicbounds.report.names import Names, sets_of
from topicbounds.report.table import Cell, Column, JournalTable, Place
from topicbounds.results.audit import Audit
from topicbounds.results.audit_narrative import short_verdict
from topicbounds.results.bounds import Bounds
from topicbounds.results.summary import VariableLabels
from topicbounds.results.wording import FEW, capital, counted, distinct, grouped, joined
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
        columns = [_of_audit(result, names, each[0], controls) for each in names.regressions]
        notes = _audit_notes(result, names)
    else:
        columns = [_of_run(result, names, each[0], controls) for each in names.regressions]
        notes = _run_notes(result, names, [x for each in columns for x in each.cells.values()])
    places = distinct(place for each in columns for place in each.cells)
    groups = ["", *distinct(x.regressor for x in places if x.topic)]
    places.sort(key=lambda x: (x.panel, groups.index(x.topic and x.regressor)))
    foot = distinct(x for each in columns for x, y in each.foot.items() if y)
    foot.sort(key=lambda name: [*(x == name.partition(" on ")[0] for x in reversed(_LAST))])
    for own, usual in (_SAMPLE[:2], _SAMPLE[2:]):
        if usual in foot and all(x.foot[own] == x.foot[usual] for x in columns):
            foot.remove(usual)
    facts = [each.fact for each in result.cautions]
    by_topic = "Each topic has its own regression." * any(x[1:] for x in names.regressions)
    return JournalTable(columns, places, foot, " ".join(distinct([by_topic, *notes, *facts])))


def _of_audit(result: Audit, names: Names, first: Coefficients, controls: bool) -> Column:
    assert isinstance(first, AuditedRegression)
    own = [x for x in result.coefficients if x.statistic == first.name and x.role != PREDICTION]
    if not controls or len(own) > MOST_ROWS:
        own = [each for each in own if each.role in JUDGED]
    if first.topic is not None:
        own.sort(key=lambda each: each.role == CONTROL)
    called, cells, verdicts = _regressors(names, first, (x.item for x in own)), {}, {}
    in_cells = first.topic is not None or sum(each.role in JUDGED for each in own) > FEW
    for each in own:
        row = called[each.item], names.topic(names.regression(each))
        cells[Place(CORRECTED, *row)] = _overall(each, in_cells)
        if each.usual.known:
            cells[Place(USUAL, *row)] = Cell(each.usual.estimate, each.usual_error)
        if at_one_fit(each).known:
            cells[Place(ONE_FIT, *row)] = Cell(**each.corrected._asdict())
        if each.role in JUDGED and not in_cells:
            verdicts[f"Verdict on {row[0]}"] = capital(short_verdict(each))
    for words, whole, part in _counterparts(result):
        if whole.statistic == first.name:
            place = Place(CORRECTED, called[whole.item], f"recurring: {words}")
            cells[place] = _overall(part, True)
    pair = first.corrected, first
    sizes = [len(each.design.rows) for each in pair]
    clusters = [_clusters(each.variance.clusters) for each in pair]
    foot = _foot(names, first, called) | dict(zip(_SAMPLE, [*sizes, *clusters], strict=True))
    foot[_CODED] = own[0].codes.coded or ""
    foot |= {"Standard errors": capital(names(first.errors))} | verdicts
    return Column(names.number(first), names.outcome(first), cells, foot)


def _overall(found: AuditedCoefficient, in_cell: bool) -> Cell:
    """A few regressors' verdicts stand in the foot, and any others in their cells."""
    unjudged = "" if found.overall.known else str(Conclusion.CANNOT_TELL)
    verdict = short_verdict(found) if found.role in JUDGED else unjudged
    p_holm = found.p_holm if found.overall.known else nan
    return Cell(**found.overall._asdict(), p_holm=p_holm, verdict=verdict * in_cell)


def at_one_fit(found: AuditedCoefficient) -> Span:
    """The corrected estimate, where there are no counts to take it further."""
    return found.corrected if found.obstacle.brief == NO_REFITS.brief else Span()


def _counterparts(result: Audit) -> list[tuple[str, AuditedCoefficient, AuditedCoefficient]]:
    """Each one's words, the coefficient of the topic that it is part of, and its own."""
    every, parts = result.stored.answer.coefficients, result.stored.answer.counterparts
    return [(x.words, every[x.of], every[x.finding]) for x in parts if x.weight >= LEAST_WEIGHT]


def _clusters(counts: Sequence[int]) -> str | int:
    return counts[0] if len(counts) == 1 else " and ".join(f"{each:,}" for each in counts)


def _of_run(result: Bounds, names: Names, first: Coefficients, controls: bool) -> Column:
    rows = result.rows[(result.rows["statistic"] == first.name) & ~result.rows["basis"]]
    few = rows.groupby("term")["item"].transform("nunique") <= MOST_LEVELS
    controls &= first.topic is None
    rows = rows[rows["focus"] | few & (controls or not rows["focus"].any())].head(MOST_ROWS)
    called, cells = _regressors(names, first, rows["item"]), {}
    for row in rows.itertuples():
        figures = {x: getattr(row, x) for x in Span._fields}
        figures = {name: 0.0 if abs(x) <= row.rounding else x for name, x in figures.items()}
        if row.focus:
            figures |= {"outer_lower": row.outer_lower, "outer_upper": row.outer_upper}
        place = Place("", called[row.item], names.topic(result.run.measures[row.measure]))
        mark = "" if row.optimised or result.run.request.by_likelihood else NOT_OPTIMISED
        cells[place] = Cell(**figures, std_error=row.standard_error, mark=mark)
    foot = _foot(names, first, called) | {_SAMPLE[0]: len(first.design.rows)}
    return Column(names.number(first), names.outcome(first), cells, foot)


def _regressors(names: Names, measure: Coefficients, items: Iterable[str]) -> dict[str, str]:
    """Two that have one label are told apart, or one's row would be lost."""
    called = {item: names.regressor(measure, item) for item in dict.fromkeys(items)}
    counts = Counter(called.values())
    return {item: x + f" ({item})" * (counts[x] > 1) for item, x in called.items()}


def _foot(names: Names, measure: Coefficients, listed: Iterable[str]) -> dict[str, str | int]:
    """What else is in one regression."""
    labels, foot = measure.labels, dict[str, str | int]()
    sets = {at: capital(names(x.removeprefix("a "))) for at, x in sets_of(measure).items()}
    for at in map(labels.terms.index, distinct(labels.terms)):
        if measure.items[at] not in listed:
            foot[sets.get(at) or names.regressor(measure, measure.items[at])] = "Yes"
    foot |= {f"{capital(names(each))} fixed effects": "Yes" for each in labels.effects}
    foot |= {"Weights": names(labels.weights), "Means by": names(labels.aggregate)}
    return foot | {"All topic shares": "Yes" * bool(measure.design.share_controls)}


def by_column(names: Names, sentence: str, words: Callable[[Any], str]) -> Iterator[str]:
    """The sentence for each thing that ``words`` says, with the columns where it is not all."""
    found = grouped((each[0] for each in names.regressions), words)
    for said in filter(None, found):
        where = f" in {joined(list(map(names.number, found[said])))}"
        yield sentence.format(where * (len(found) > 1), said)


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
    yield from by_column(names, "The sample{} has {}.", lambda x: names(x.labels.where))
    yield from by_column(names, "The corrected estimates{} rest on {}.", dropped)


def _audit_notes(result: Audit, names: Names) -> Iterator[str]:
    findings = result.findings
    yield f"Brackets hold {100 * findings[0].level:g}% intervals, and parentheses standard errors."
    yield from by_column(names, "Panel A{} {}.", lambda x: _PANELS[bool(x.coding)])
    if any(at_one_fit(each).known for each in findings):
        yield "Panel C allows neither for other fits nor for error in the topics."
    yield from sample_notes(names)
    shown = findings + [part for *_, part in _counterparts(result)]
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


def _run_notes(result: Bounds, names: Names, cells: Sequence[Cell]) -> Iterator[str]:
    run, count = result.run, result.run.outcome.count
    yield "Parentheses hold standard errors." * any(pd.notna(x.std_error) for x in cells)
    yield from sample_notes(names)
    exact = "" if result.rows["exact_witnesses"].all() else "nearly "
    models = {
        "sample": "local maxima of the likelihood",
        "profile": f"fits within {run.request.loss:g} nats of the best found",
    }.get(run.request.method, f"models with {exact}the same word probabilities")
    yield f"Brackets hold the range found over {models}."
    if count > 1 and not run.request.by_likelihood:
        what = "fits" if run.request.sampler == POINT_FITS else "draws"
        yield f"All figures are means over {count:,} {what}."
    if rules := "; ".join(rule.description for rule in run.request.rules):
        yield f"The models meet these restrictions: {rules}."
    if any(pd.notna(each.outer_lower) for each in cells):
        yield "Braces hold bounds that are proved to contain the true range."
    if any(each.mark for each in cells):
        yield f"{NOT_OPTIMISED} This range was not optimised, and is probably much too narrow."
    if max(Counter(result.rows.query("focus")["statistic"]).values(), default=0) > MOST_ROWS:
        yield f"A regression shows at most {MOST_ROWS} rows; ranges.csv has them all."
