"""An audit for the paper: a journal's table, and a paragraph that can be pasted as it is."""

from collections import Counter
from collections.abc import Iterator, Sequence

from topicbounds.corrections.findings import AuditedCoefficient, Conclusion, Span
from topicbounds.corrections.regressions import AuditedRegression
from topicbounds.report.journal import JournalRow, JournalTable
from topicbounds.report.latex import escape, journal_parts, with_preview
from topicbounds.report.methods import MOST_RESULTS, REFERENCE, naming
from topicbounds.results.audit import Audit
from topicbounds.results.audit_narrative import by_regression, ends, figure, p_value
from topicbounds.results.phrases import (
    article,
    errors_words,
    joined,
    outcome_words,
    quoted,
    regressor_words,
)
from topicbounds.store.stored_audit import StoredAudit

_RESULTS = {
    Conclusion.NOT_IDENTIFIED: "its sign is not identified in the reference model",
    Conclusion.CANNOT_TELL: "we could not assess it",
    Conclusion.REVERSED: "the usual estimate has the opposite sign",
    Conclusion.HOLDS: "the result holds",
    Conclusion.FRAGILE: "the result is fragile",
    Conclusion.NO_CLEAR_EFFECT: "there is no clear effect",
}
_COUNTED = {
    Conclusion.HOLDS: "the result holds",
    Conclusion.REVERSED: "the usual estimate has the wrong sign",
    Conclusion.FRAGILE: "the result is fragile",
    Conclusion.NO_CLEAR_EFFECT: "there is no clear effect",
    Conclusion.NOT_IDENTIFIED: "the sign is not identified",
    Conclusion.CANNOT_TELL: "no assessment is possible",
}


def journal_tables(result: Audit) -> Iterator[JournalTable]:
    """One for each regression."""
    for own in by_regression(result.findings):
        equation, topics = result.narrator.regression(own[0]), own[0].topic is not None
        one_item = topics and len({each.item for each in own}) == 1
        caption = f"Dependent variable: {outcome_words(result.stored, equation, topics)}"
        caption += f". Regressor: {_regressor(result.stored, own[0])}" * one_item
        headings = ["Topic" if topics else "Regressor", "Usual", "Corrected", *["Holm p"] * topics]
        names = (
            result.narrator.row_name(x, own) if topics else _regressor(result.stored, x)
            for x in own
        )
        rows = [JournalRow(name, _cells(each)) for name, each in zip(names, own, strict=True)]
        yield JournalTable(caption, [*headings, "Verdict"], rows, _table_notes(equation, own))


def _regressor(stored: StoredAudit, finding: AuditedCoefficient) -> str:
    own = stored.regressions[finding.regression]
    return (
        regressor_words(stored, own, own.items.index(finding.item))
        if finding.item in own.items
        else finding.item
    )


def _cells(finding: AuditedCoefficient) -> list[list[str]]:
    usual, overall, topics = finding.usual, finding.overall, finding.topic is not None
    error = finding.usual_error
    above = [figure(usual.estimate), figure(overall.estimate)]
    above += [p_value(finding.p_holm)] * topics
    beneath = [f"({figure(error)})" * usual.known, ends(overall) * overall.known]
    return [[*above, finding.verdict.capitalize()], [*beneath, *[""] * topics, ""]]


def _table_notes(equation: AuditedRegression, own: Sequence[AuditedCoefficient]) -> str:
    labels = equation.labels
    assert labels
    parts = [f"N = {len(equation.design.rows):,}"]
    shown = {each.item for each in own}
    controls = (
        x for x, item in zip(labels.terms, equation.items, strict=True) if item not in shown
    )
    controls_named = [
        *dict.fromkeys(controls),
        *["all shares"] * bool(equation.design.share_controls),
    ]
    for heading, value in {
        "Other regressors": ", ".join(controls_named),
        "Fixed effects": ", ".join(labels.effects),
        "Weights": labels.weights,
        "Sample": labels.where,
        "Averaged by": labels.aggregate,
    }.items():
        parts += [f"{heading}: {value}"] * bool(value)
    parts += [
        "Usual: shares plugged in. Standard errors, in parentheses, are "
        + errors_words(equation.variance, labels),
        f"Corrected: free of document length and averaged over fits. The {100 * own[0].level:g}% "
        "interval in brackets allows for sampling and for the topic model",
    ]
    parts += ["Holm p allows for testing every topic"] * (equation.topic is not None)
    return ". ".join(parts) + "."


def paragraph(result: Audit) -> str:
    stored = result.stored
    facts = [each.fact for each in result.narrator.cautions()]
    parts = (_model(stored), stored.answer.method, _results(result), facts)
    return " ".join(sentence for part in parts for sentence in part)


def _model(stored: StoredAudit) -> Iterator[str]:
    documents, terms = stored.shape
    how = "" if stored.has_own_model else ", fitted by Gibbs sampling with its priors learnt"
    yield (
        f"Our topic model has {stored.outcome.n_topics} topics for {documents:,} documents and "
        f"{terms:,} terms{how}."
    )
    yield from naming(stored, stored.regressions)
    errors = dict.fromkeys(errors_words(each.variance, each.labels) for each in stored.regressions)
    yield f"Standard errors are {joined(list(errors))}."


def _results(result: Audit) -> Iterator[str]:
    stored, findings = result.stored, result.findings
    if len(findings) > MOST_RESULTS:
        counts = Counter(each.verdict for each in findings)
        tally = "; ".join(f"{text} for {counts[x]:,}" for x, text in _COUNTED.items() if counts[x])
        holm = " after Holm's correction for multiple testing" * (findings[0].topic is not None)
        yield f"Of {len(findings):,} coefficients{holm}, {tally}."
        return
    for each in findings:
        equation = stored.regressions[each.regression]
        topics = each.topic is not None
        outcome = article(equation, 0) + outcome_words(stored, equation, topics)
        regressor = _regressor(stored, each)
        regressor += f" for the topic {quoted(result.narrator.label(each))}" * topics
        corrected = f", and {_with_interval(each.overall)} overall" * each.overall.known
        yield (
            f"In the regression of {outcome}, the coefficient on {regressor} is "
            f"{_with_interval(each.usual)} by the usual method{corrected}; "
            f"{_RESULTS[each.verdict]}."
        )


def _with_interval(span: Span) -> str:
    return f"{figure(span.estimate)} {ends(span)}"


def latex_files(result: Audit) -> dict[str, str]:
    """Fragments to ``\\input``, and preview.tex, which shows them all."""
    parts = {"methods": f"{escape(paragraph(result))}\n\n% {REFERENCE}\n"}
    return with_preview(parts | journal_parts(journal_tables(result), "audit"))
