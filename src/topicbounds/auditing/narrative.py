"""What is said about an audit: the verdicts in words, the tables, the warnings and the notes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from topicbounds.auditing.equations import Correction, Equation
from topicbounds.auditing.refits import HELD_OUT, LARGEST_LOSS, LEAST_FOR_CONSENSUS
from topicbounds.auditing.stored import StoredAudit
from topicbounds.auditing.verdicts import AtFits, Finding, Obstacle, Span, Step, Verdict
from topicbounds.core.errors import Caution
from topicbounds.results.outer import outer_interval
from topicbounds.results.summary import Summary
from topicbounds.results.tables import Row, Table
from topicbounds.results.wording import counted, interval, number

DIGITS = 3
EACH_VERDICT = "Each verdict"
FEW = 3  # verdicts that the screen spells out; more are counted, and named in the table
ROWS_ON_SCREEN, NOTES_ON_SCREEN, MOST_ROWS = 36, 2, 500
METHODS = {
    Correction.UNBIASED: "unbiased at any length",
    Correction.MEASUREMENT_ERROR: "for noise in the shares",
    Correction.EQUAL_LENGTHS: "at equal lengths",
    Correction.NONE: "none is valid",
    None: "needs the counts",
}
STEP_NAMES = {
    Step.SAMPLING: "sampling",
    Step.CORRECTION: "correction",
    Step.TOPIC_ERROR: "topics' error",
    Step.EXACT_RANGE: "exact range",
    Step.REFITS: "refits",
    Step.NEARBY: "nearby K",
    Step.MULTIPLE_TESTING: "multiple tests",
}
_OBSTACLE_NAMES = {
    Obstacle.NO_COUNTS: "no counts",
    Obstacle.NO_CORRECTION: "no correction",
    Obstacle.TOO_SHORT: "too short",
    Obstacle.TOPIC_LACKING: "topic not found",
    Obstacle.TOO_NOISY: "too noisy",
}


def in_brief(stored: StoredAudit, findings: Sequence[Finding]) -> Summary:
    """One screen: the answer, one table a regression, and the warnings."""
    notes = _sample_notes(stored)
    if len(notes) > NOTES_ON_SCREEN:
        notes = [*notes[: NOTES_ON_SCREEN - 1], "summary.txt has further notes on the sample."]
    alone = len(findings) == 1
    return Summary(
        title=title(stored),
        answer=answer(findings),
        tables=[steps_table(findings[0])] if alone else overview_tables(findings, ROWS_ON_SCREEN),
        legend=[] if alone else [_columns_legend(findings)],
        warnings=cautions(stored, findings),
        notes=[*_size_note(findings), *_own_fit_note(stored), *notes],
    )


def in_full(stored: StoredAudit, findings: Sequence[Finding]) -> Summary:
    brief, listed = in_brief(stored, findings), findings[:MOST_ROWS]
    several, general = len(findings) > 1, [*_size_note(findings), *_own_fit_note(stored)]
    conventions = (each for equation in stored.equations for each in equation.conventions)
    return replace(
        brief,
        tables=[*overview_tables(findings, MOST_ROWS) * several, *map(steps_table, listed)],
        notes=[*general, *stored.outcome.notes, *_sample_notes(stored)],
        details={
            EACH_VERDICT: [verdict_on(each) for each in listed] * (len(findings) > FEW),
            "The fits": list(_fits(stored)),
            "Conventions": list(dict.fromkeys(conventions)),
        },
    )


def title(stored: StoredAudit) -> str:
    documents, terms = stored.shape
    whose = "your model" if stored.has_own_model else "our fit"
    return (
        f"Audit of {whose}: {documents:,} documents, {terms:,} terms, {stored.plan.n_topics} topics"
    )


def answer(findings: Sequence[Finding]) -> list[str]:
    if len(findings) <= FEW:
        return [verdict_on(each) for each in findings]
    counts = Counter(each.verdict for each in findings)
    order = [Verdict.HOLDS, *(each for each in Verdict if each is not Verdict.HOLDS)]
    tally = ", ".join(
        f"{each} {counts[each]:,}" for each in order if counts[each] or each is order[0]
    )
    lines = [f"Of {len(findings):,} coefficients: {tally}."]
    judged = [each for each in findings if each.overall.known]
    if steps := Counter(_matters_most(each) for each in judged).most_common(1):
        step, count = steps[0]
        lines[0] += f" {_MATTERS[step]} for {count:,} of them."
    else:
        lines.append(_obstacle(findings[0]))
    return lines


def name_of(finding: Finding) -> str:
    labels = finding.equation.labels
    if finding.topic is not None:
        return f"{finding.item} on topic {finding.topic} ({finding.label})"
    return f"{finding.item} on {labels.outcome}" if labels else finding.item


def verdict_on(finding: Finding) -> str:
    """The verdict, the figures that it rests on, and the step that matters."""
    return f"{name_of(finding)}: {finding.verdict.upper()}. {explanation(finding)}"


def explanation(finding: Finding) -> str:
    verdict, overall = finding.verdict, _overall(finding)
    if verdict is Verdict.NOT_IDENTIFIED:
        rest = _obstacle(finding) if finding.obstacle else f"Over the refits, {overall}."
        return (
            "Models with exactly the reference model's word probabilities give both signs: "
            f"{ends(finding.equivalent)}. {rest}"
        )
    if verdict is Verdict.CANNOT_TELL:
        return _obstacle(finding)
    if verdict is Verdict.FRAGILE:
        kept = "survives in every fit" if finding.sign_survives else "does not survive"
        return f"{_capital(overall)}. {_undoing(finding)} The sign {kept}."
    opening = "The usual and the overall interval both include zero:"
    if verdict is not Verdict.NO_CLEAR_EFFECT:
        opening = f"The coefficient is {'positive' if finding.sign > 0 else 'negative'}"
        wrong = f", though the usual estimate is {figure(finding.usual.estimate)}"
        opening += f"{wrong * (verdict is Verdict.REVERSED)}:"
    return f"{opening} {overall}. {_what_matters(finding)}"


def _overall(finding: Finding) -> str:
    return (
        f"the estimate is {figure(finding.overall.estimate)}, with an overall "
        f"{100 * finding.level:g}% interval of {ends(finding.overall)}"
    )


def _obstacle(finding: Finding) -> str:
    length, lacking = (
        finding.equation.length,
        len(finding.refits) - len(finding.refits.with_topic()),
    )
    return {
        Obstacle.NO_COUNTS: "Correcting the estimate and refitting need the word counts that the "
        "model was fitted to. Supply them with the model.",
        Obstacle.NO_CORRECTION: "No correction for document length is known for this regression. "
        "There is one for a built-in statistic as the outcome, and for shares as regressors.",
        Obstacle.TOO_SHORT: f"The correction needs documents of {length} words, and too few of "
        "these have that many. Merge short documents.",
        Obstacle.TOPIC_LACKING: f"{lacking} of the {len(finding.refits) - 1} other fits have no "
        "topic like this one: they may merge it with another, or it may belong to this fit and not "
        "to the texts. A model with more topics may set it apart.",
        Obstacle.TOO_NOISY: "The correction fails here: in documents this short, noise is most of "
        "what is measured, or its standard error is undefined. Merge short documents, or use "
        "fewer topics.",
    }[finding.obstacle or Obstacle.TOO_NOISY]


def _undoing(finding: Finding) -> str:
    usual = f"The usual interval, {ends(finding.usual)}, excludes zero"
    nearby = "no fit with a nearby number of topics has this topic"
    if finding.over_nearby.known:
        nearby = f"nearby numbers of topics give {ends(finding.over_nearby)}"
    return {
        Step.CORRECTION: f"{usual}, but the corrected one, {ends(finding.corrected)}, does not.",
        Step.REFITS: f"{usual}, but the refits undo it: they give {ends(finding.over_refits)}.",
        Step.EXACT_RANGE: f"{usual}, but the exact range undoes it.",
        Step.TOPIC_ERROR: f"{usual}, but the allowance for error in the topics undoes it.",
        Step.NEARBY: f"That excludes zero, but {nearby}.",
        Step.MULTIPLE_TESTING: "That excludes zero, but not once all the topics are allowed for: "
        f"Holm's p-value is {figure(finding.adjusted_p)}.",
    }[finding.undone_by or Step.CORRECTION]


_MATTERS = {
    Step.SAMPLING: "Sampling error matters most",
    Step.CORRECTION: "The correction matters most",
    Step.EXACT_RANGE: "The exact range matters most",
    Step.REFITS: "The refits matter most",
}


def _matters_most(finding: Finding) -> Step:
    movements = finding.movements
    return max(movements, key=lambda step: np.nan_to_num(movements[step]))


def _what_matters(finding: Finding) -> str:
    step = _matters_most(finding)
    size, estimates = figure(finding.movements[step]), finding.over_refits
    detail = {
        Step.SAMPLING: f"no step moves the estimate by its margin of {size}",
        Step.CORRECTION: f"it moves the estimate from {figure(finding.usual.estimate)} to "
        f"{figure(finding.corrected.estimate)}",
        Step.EXACT_RANGE: f"it moves the estimate by up to {size}",
        Step.REFITS: f"they run from {figure(estimates.lower)} to {figure(estimates.upper)}",
    }
    return f"{_MATTERS[step]}: {detail[step]}."


def steps_table(finding: Finding) -> Table:
    """The six steps of one coefficient."""
    proved = f"; proved within {outer_interval(*finding.outer[1:], DIGITS)}" * finding.outer.known
    meanings = {
        "usual": "shares plugged in",
        "equivalent": "exact range" + proved if finding.equivalent.known else "not searched",
        "corrected": METHODS[finding.correction],
        "refits": _agreement(finding.refits, "this K"),
        "topics": _agreement(finding.nearby, "nearby K"),
        "overall": f"{100 * finding.level:g}% interval",
    }
    verdicts = {"overall": str(finding.verdict)}
    rows = [
        Row(
            f"{step:<10}  {meanings[step]}", list(map(figure, span)), [], "", verdicts.get(step, "")
        )
        for step, span in finding.steps.items()
    ]
    subject = name_of(finding) if finding.topic is not None else finding.item
    heading = f"{subject} in {regression_title(finding.equation)}"
    return Table(heading, ["step", "estimate", "lower", "upper"], rows, [])


def _agreement(fits: AtFits, where: str) -> str:
    if not len(fits):
        return "none made"
    if np.isnan(fits.similarity).all():
        return f"span of {counted(len(fits), 'fit')} at {where}"
    found = f"found in {len(fits.with_topic())} of {counted(len(fits), 'fit')} at {where}"
    return found + f", similarity {fits.least_similarity:.2f}+" * bool(len(fits.with_topic()))


def by_regression(findings: Sequence[Finding]) -> list[list[Finding]]:
    return [list(own) for _, own in groupby(findings, lambda each: each.statistic)]


def overview_tables(findings: Sequence[Finding], most: int) -> list[Table]:
    """One for each regression, a row a coefficient. The least clear rows are left out first."""
    clearest = set(sorted(findings, key=lambda each: np.nan_to_num(each.p_value, nan=2))[:most])
    tables = []
    for own in by_regression(findings):
        listed = [each for each in own if each in clearest]
        columns = {
            "usual": [figure(each.usual.estimate) for each in listed],
            "estimate": [figure(each.overall.estimate) for each in listed],
            "lower": [figure(each.overall.lower) for each in listed],
            "upper": [figure(each.overall.upper) for each in listed],
        }
        if own[0].topic is not None:
            columns["Holm p"] = [p_value(each.adjusted_p) for each in listed]
        if own[0].equation.named_topics:
            columns["found"] = [f"{len(x.refits.with_topic())}/{len(x.refits)}" for x in listed]
        rows = [
            Row(row_name(each, own), figures, [], "", short_verdict(each))
            for each, *figures in zip(listed, *columns.values(), strict=True)
        ]
        more = [f"audit.csv has {counted(len(own) - len(listed), 'more coefficient')}."]
        one_item = own[0].topic is not None and len({each.item for each in own}) == 1
        heading = f"{own[0].item} in " * one_item + regression_title(own[0].equation)
        names = ["topic" if own[0].topic is not None else "item", *columns]
        tables.append(Table(heading, names, rows, more * (len(listed) < len(own))))
    return tables


def row_name(finding: Finding, regression: Sequence[Finding]) -> str:
    if finding.topic is None:
        return finding.item
    several = any(each.item != finding.item for each in regression)
    return f"{finding.topic} {finding.label}" + f": {finding.item}" * several


def short_verdict(finding: Finding) -> str:
    if finding.verdict is Verdict.FRAGILE and finding.undone_by:
        return f"{finding.verdict}: {STEP_NAMES[finding.undone_by]}"
    if finding.verdict is Verdict.CANNOT_TELL and finding.obstacle:
        return f"{finding.verdict}: {_OBSTACLE_NAMES[finding.obstacle]}"
    return str(finding.verdict)


def regression_title(equation: Equation) -> str:
    return equation.description + (f", {equation.labels.errors}" if equation.labels else "")


def p_value(value: float) -> str:
    return "" if np.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def _columns_legend(findings: Sequence[Finding]) -> str:
    found = " Found: the fits that have the topic." * any(x.equation.named_topics for x in findings)
    return (
        "Usual: shares plugged in. Estimate: corrected for document length, and averaged over the "
        f"refits. Lower, upper: the overall {100 * findings[0].level:g}% interval.{found} "
        "A fragile verdict names the step that undoes the result."
    )


def cautions(stored: StoredAudit, findings: Sequence[Finding]) -> list[Caution]:
    found = [*stored.outcome.warnings]
    found += [Caution(*each) for equation in stored.equations for each in equation.warnings]
    if stored.has_counts:
        found += _omissions(stored, findings)
    lengths = {x.equation.length for x in findings if x.correction is Correction.EQUAL_LENGTHS}
    if lengths:
        fact = (
            f"The outcome has no unbiased form, so each document was scored on {min(lengths):,} of "
            "its words. The size of the estimate rests on simulations from the fitted prior."
        )
        found.append(Caution(fact, "Rely on its sign."))
    return list(dict.fromkeys(found))


def _omissions(stored: StoredAudit, findings: Sequence[Finding]) -> Iterator[Caution]:
    first, left_out = findings[0], []
    if stored.plan.count < LEAST_FOR_CONSENSUS:
        left_out.append("other optima, since there are too few refits")
    if not len(first.nearby):
        left_out.append("other numbers of topics")
    if not stored.outcome.comparisons:
        left_out.append("the exact range")
    if left_out:
        fact = f"The verdicts do not allow for {', nor for '.join(left_out)}."
        yield Caution(fact, "A full audit may overturn them.")


def _size_note(findings: Sequence[Finding]) -> list[str]:
    """Where an interval covers well only if the model is right. See docs/coverage.md."""
    kinds = dict.fromkeys(
        "a share as regressor"
        if each.correction is Correction.MEASUREMENT_ERROR
        else "concentration or similarity as outcome"
        for each in findings
        if each.verdict in (Verdict.HOLDS, Verdict.REVERSED)
        and each.correction is not Correction.EQUAL_LENGTHS
        and not (each.correction is Correction.UNBIASED and each.equation.length == 1)
    )
    note = (
        f"With {' or '.join(kinds)}, trust the sign more than the size: in simulations with a "
        "misspecified topic model, up to 60% of such intervals missed."
    )
    return [note] * bool(kinds)


def _own_fit_note(stored: StoredAudit) -> list[str]:
    note = "The usual estimate is from our fit, whose learnt priors make it less biased than most."
    return [note] * (not stored.has_own_model)


def _sample_notes(stored: StoredAudit) -> list[str]:
    notes = [note for equation in stored.equations for note in equation.notes]
    if stored.has_counts and not all(each.variance.robust for each in stored.equations):
        notes.append("Corrected estimates have HC1 errors, since their noise varies with length.")
    return list(dict.fromkeys(notes))


def _fits(stored: StoredAudit) -> Iterator[str]:
    roster = stored.roster
    if stored.plan.count:
        sample = f" of a sample of {stored.plan.sample:,} documents" if stored.plan.sample else ""
        yield (
            f"The refits saw {1 - HELD_OUT:.0%} of the words{sample}. A loss is on the others, "
            "as a share of the best independent refit's gain over word frequencies. A refit is "
            f"dropped if that is clearly above zero, and above {LARGEST_LOSS:.0%}."
        )
    for at, (start, size, loss) in enumerate(
        zip(roster.starts, roster.sizes, roster.losses, strict=True)
    ):
        parts = [f"{size} topics", start, *[f"loss {loss:.1%}"] * bool(np.isfinite(loss))]
        parts += ["dropped"] * (not roster.retained[at]) + ["the reference"] * (
            at == roster.reference
        )
        yield f"Fit {at}: {', '.join(parts)}."


def figure(value: float) -> str:
    return number(value, DIGITS)


def ends(span: Span) -> str:
    return interval(span.lower, span.upper, DIGITS)


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
