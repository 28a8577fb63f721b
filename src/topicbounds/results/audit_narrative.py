"""What is said about an audit: the verdicts in words, the tables, the warnings and the notes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from topicbounds.core.errors import Caution
from topicbounds.corrections.coding import coded_sources
from topicbounds.corrections.findings import (
    LACKING,
    NO_REFITS,
    TOO_NOISY,
    Agreement,
    AuditedCoefficient,
    Conclusion,
    Counterpart,
    Span,
    Step,
)
from topicbounds.corrections.regressions import AuditedRegression
from topicbounds.fit.ensemble import MOST_ADDED_UP_TO, REFITS
from topicbounds.fit.number_of_topics import CHOSEN
from topicbounds.results.outer import outer_interval
from topicbounds.results.phrases import capital
from topicbounds.results.summary import Summary
from topicbounds.results.tables import Row, Table
from topicbounds.results.wording import counted, interval, number
from topicbounds.store.stored_audit import StoredAudit

DIGITS, LABEL_WORDS = 3, 3
EACH_VERDICT = "Each verdict"
MATERIAL_SHIFT = 0.2  # of the overall interval's width
FEW = 3  # verdicts that the screen spells out; more are counted, and named in the table
ROWS_ON_SCREEN, NOTES_ON_SCREEN, MOST_ROWS = 36, 3, 500
_MATTERS = {
    Step.SAMPLING: "Sampling error matters most",
    Step.CORRECTION: "The correction matters most",
    Step.IDENTIFIED_SET: "The identified set matters most",
    Step.REFITS: "The refits matter most",
    Step.NEARBY: "The number of topics matters most",
}


@dataclass(frozen=True, eq=False)
class Narrator:
    stored: StoredAudit
    findings: Sequence[AuditedCoefficient]

    def in_brief(self) -> Summary:
        """One screen: the answer, one table a regression, and the warnings."""
        findings, notes = self.findings, self._sample_notes()
        if len(notes) > NOTES_ON_SCREEN:
            notes = [*notes[: NOTES_ON_SCREEN - 1], "summary.txt has further notes on the sample."]
        alone = len(findings) == 1
        tables = [self.steps_table(findings[0])] if alone else self.overviews(ROWS_ON_SCREEN)
        return Summary(
            title=self.title(),
            answer=self.answer(),
            tables=[*tables, *self.counterpart_tables(ROWS_ON_SCREEN)],
            legend=[] if alone else [self._legend()],
            warnings=self.cautions(),
            notes=[*self._choices(), *notes],
        )

    def in_full(self) -> Summary:
        findings, listed = self.findings, self.findings[:MOST_ROWS]
        conventions = (x for each in self._regressions() for x in each.conventions)
        overviews = self.overviews(MOST_ROWS) * (len(findings) > 1)
        return replace(
            self.in_brief(),
            tables=[
                *overviews,
                *self.counterpart_tables(MOST_ROWS),
                *map(self.steps_table, listed),
            ],
            notes=[*self._choices(), *self.stored.outcome.notes, *self._sample_notes()],
            details={
                EACH_VERDICT: [self.verdict_on(each) for each in listed] * (len(findings) > FEW),
                "The fits": list(self._fits()),
                "Conventions": list(dict.fromkeys(conventions)),
            },
        )

    def title(self) -> str:
        (documents, terms), topics = self.stored.shape, self.stored.outcome.n_topics
        whose = "your model" if self.stored.has_own_model else "our fit"
        return f"Audit of {whose}: {documents:,} documents, {terms:,} terms, {topics} topics"

    def answer(self) -> list[str]:
        findings = self.findings
        if len(findings) <= FEW:
            return [self.verdict_on(each) for each in findings]
        counts = Counter(each.verdict for each in findings)
        order = sorted(Conclusion, key=lambda each: each is not Conclusion.HOLDS)
        tally = ", ".join(f"{x} {counts[x]:,}" for x in order if counts[x] or x is order[0])
        lines = [f"Of {len(findings):,} coefficients: {tally}."]
        for step, count in Counter(x.matters for x in findings if x.matters).most_common(1):
            lines[0] += f" {_MATTERS[step]} for {count:,} of them."
        if halving := sorted(x.codes.to_halve for x in findings if x.codes.to_halve):
            lines.append(
                f"About {halving[len(halving) // 2]:,} more codes would halve a typical interval "
                "of those with coded(); summary.txt has the number for each."
            )
        if count := sum(bool(each.borderline) for each in findings):
            verdicts = "One verdict is" if count == 1 else f"{count:,} verdicts are"
            lines.append(
                f"{verdicts} borderline: another seed could well change it. {self._settling()}"
            )
        obstacles = {x.obstacle.brief: x.obstacle.reason for x in findings if x.obstacle.brief}
        if self.stored.answer.counterparts:
            obstacles[LACKING] = (
                "The recurring topics that make up each such topic are judged below."
            )
        elif LACKING in obstacles:
            obstacles[LACKING] = "Most of the refits have no topic like it."
        return lines + [f"{capital(brief)}: {reason}" for brief, reason in obstacles.items()]

    def regression(self, finding: AuditedCoefficient) -> AuditedRegression:
        return self.stored.regressions[finding.regression]

    def label(self, finding: AuditedCoefficient) -> str:
        """In ``shares ~ x``, the user's label for the topic, or else its top words."""
        return "" if finding.topic is None else self.topic_label(finding.topic)

    def topic_label(self, topic: int) -> str:
        words = ", ".join(self.stored.answer.top_words[topic][:LABEL_WORDS])
        return self.stored.topic_names.get(topic, words)

    def name_of(self, finding: AuditedCoefficient) -> str:
        if finding.topic is not None:
            return f"{finding.item} on topic {finding.topic} ({self.label(finding)})"
        labels = self.regression(finding).labels
        return f"{finding.item} on {labels.outcome}" if labels else finding.item

    def verdict_on(self, finding: AuditedCoefficient) -> str:
        """The verdict, the figures that it rests on, and the step that matters."""
        verdict = finding.verdict.upper() + ", BUT BORDERLINE" * bool(finding.borderline)
        name = self._column(finding) + self.name_of(finding)
        return f"{name}: {verdict}. {self.explanation(finding)}"

    def explanation(self, finding: AuditedCoefficient) -> str:
        parts = [_from_codes(finding) if finding.codes.coded else _reason(finding)]
        shift = abs(finding.overall.estimate - finding.refits.estimate)
        if shift > MATERIAL_SHIFT * (finding.overall.upper - finding.overall.lower):
            parts.append(
                f"The refits give {figure(finding.refits.estimate)} on average, and the estimate "
                "removes the bias that they show in simulations."
            )
        if finding.followed:
            parts.append(
                "The refits group these words in another way than this model, so the verdict is "
                f"on the recurring topic that the keywords lead to: {finding.followed}."
            )
        if finding.obstacle.brief == LACKING and self._counterparts_of(finding):
            parts.append("The recurring topics that make it up are judged below.")
        if finding.borderline:
            parts.append(f"Another seed could well change this verdict. {self._settling()}")
        return " ".join(parts)

    def steps_table(self, finding: AuditedCoefficient) -> Table:
        """The steps of one coefficient."""
        proved = (
            f"; proved within {outer_interval(*finding.outer[1:], DIGITS)}" * finding.outer.known
        )
        regression = self.regression(finding)
        uncorrected = "none is valid" if self._has_lengths else "needs the counts"
        meanings = {
            "usual": "shares plugged in",
            "equivalent": "identified set" + proved if finding.equivalent.known else "not searched",
            "corrected": regression.method.brief if regression.method else uncorrected,
            "refits": _agreement(finding.in_refits, "this K"),
            "topics": _agreement(finding.in_nearby, "nearby K"),
            "overall": f"{100 * finding.level:g}% interval",
        }
        steps = finding.steps
        if regression.coding:
            steps = {x: steps[x] for x in ("usual", "codes alone", "overall")}
            meanings |= {
                "codes alone": f"the {finding.codes.coded:,} coded documents",
                "usual": f"nearest topic's share: {self._nearest(regression)}",
                "overall": f"codes and predictions, {meanings['overall']}",
            }
        width = max(10, *map(len, steps))
        verdicts = {"overall": str(finding.verdict)}
        rows = [
            Row(
                f"{x:<{width}}  {meanings[x]}", list(map(figure, span)), [], "", verdicts.get(x, "")
            )
            for x, span in steps.items()
        ]
        subject = self.name_of(finding) if finding.topic is not None else finding.item
        heading = f"{subject} in {regression_title(regression)}"
        return Table(heading, ["step", "estimate", "lower", "upper"], rows, [])

    def overviews(self, most: int) -> list[Table]:
        """One for each regression, a row a coefficient. The least clear rows are left out first."""
        clearest = set(sorted(self.findings, key=lambda x: np.nan_to_num(x.p_value, nan=2))[:most])
        tables = []
        for own in by_regression(self.findings):
            listed, regression = [x for x in own if x in clearest], self.regression(own[0])
            columns = {"usual": [figure(each.usual.estimate) for each in listed]}
            if regression.coding:
                columns["codes alone"] = [figure(each.codes_alone.estimate) for each in listed]
            refitted = self.stored.has_counts
            spans = [x.overall if refitted or regression.coding else x.corrected for x in listed]
            columns |= {x: [figure(y[at]) for y in spans] for at, x in enumerate(Span._fields)}
            if own[0].topic is not None and refitted:
                columns["Holm p"] = [p_value(each.p_holm) for each in listed]
            if regression.named_topics and refitted:
                columns["found"] = [f"{x.in_refits.found}/{x.in_refits.fits}" for x in listed]
            rows = [
                Row(self.row_name(each, own), figures, [], "", short_verdict(each))
                for each, *figures in zip(listed, *columns.values(), strict=True)
            ]
            more = [f"audit.csv has {counted(len(own) - len(listed), 'more coefficient')}."]
            one_item = own[0].topic is not None and len({each.item for each in own}) == 1
            heading = f"{own[0].item} in " * one_item + regression_title(regression)
            heading = self._column(own[0]) + heading
            names = ["topic" if own[0].topic is not None else "item", *columns]
            tables.append(Table(heading, names, rows, more * (len(listed) < len(own))))
        return tables

    def counterpart_tables(self, most: int) -> list[Table]:
        answer, rows = self.stored.answer, []
        several = len({(x.statistic, x.item) for x in self.findings}) > 1
        for at, parts in groupby(answer.counterparts, lambda each: each.of):
            for place, each in enumerate(parts):
                if not place:
                    own = answer.coefficients[at]
                    item = f", for {self._column(own)}{own.item}" * several
                    rows.append(
                        Row(f"{each.topic} {self.topic_label(each.topic)}{item}", [""] * 4, [], "")
                    )
                other, words = (
                    answer.coefficients[each.finding],
                    ", ".join(each.words.split(", ")[:4]),
                )
                figures = [f"{each.weight:.0%}", *map(figure, other.overall)]
                rows.append(Row(f"    {words}", figures, [], "", short_verdict(other)))
        title = "Topics that do not recur, each as a blend of those that do"
        notes = ["counterparts.csv has the rest."] * (len(rows) > most)
        return [Table(title, ["topic", "weight", *Span._fields], rows[:most], notes)] * bool(rows)

    def row_name(
        self, finding: AuditedCoefficient, regression: Sequence[AuditedCoefficient]
    ) -> str:
        if finding.topic is None:
            return finding.item
        several = any(each.item != finding.item for each in regression)
        return f"{finding.topic} {self.label(finding)}" + f": {finding.item}" * several

    def cautions(self) -> list[Caution]:
        found, regressions = [*self.stored.outcome.warnings], self._regressions()
        found += [Caution(*each) for regression in regressions for each in regression.warnings]
        if omitted := self.stored.answer.omitted:
            fact = f"The verdicts do not allow for {', nor for '.join(omitted)}."
            found.append(Caution(fact, "A full audit may overturn them."))
        if lengths := {x.length for x in regressions if x.method and not x.method.repeatable}:
            fact = (
                "The outcome has no unbiased form, so each document was scored on "
                f"{min(lengths):,} of its words. The size of the estimate rests on simulations "
                "from the fitted prior."
            )
            found.append(Caution(fact, "Rely on its sign."))
        return list(dict.fromkeys(found))

    def _column(self, finding: AuditedCoefficient) -> str:
        """The regression's number in the paper's table, where there are several."""
        names = list(dict.fromkeys(each.statistic for each in self.findings))
        return f"({names.index(finding.statistic) + 1}) " * (len(names) > 1)

    def _regressions(self) -> list[AuditedRegression]:
        return [each for each in self.stored.regressions if not each.frame]

    @property
    def _has_lengths(self) -> bool:
        return self.stored.has_counts or any(x.lengths is not None for x in self._regressions())

    def _nearest(self, regression: AuditedRegression) -> str:
        topics = (each.nearest or 0 for each in coded_sources(regression.design))
        return "; ".join(f"{x} ({self.topic_label(x)})" for x in topics)

    def _counterparts_of(self, finding: AuditedCoefficient) -> list[Counterpart]:
        return [each for each in self.stored.answer.counterparts if each.of == finding.column]

    def _settling(self) -> str:
        if (count := self.stored.outcome.count) >= MOST_ADDED_UP_TO:
            return "So many refits have not settled it: report it as borderline, or get more data."
        more = max(4 * count, REFITS)
        return f"More refits may settle it: give this folder as --model, with --refits {more}."

    def _legend(self) -> str:
        found = " Found: the refits that have the topic." * any(
            x.named_topics for x in self._regressions()
        )
        kinds = {bool(each.coding) for each in self._regressions()}
        parts = [
            "Usual: shares plugged in. Estimate: corrected for document length, and averaged over "
            f"the refits.{found} A fragile verdict names the step that undoes the result."
        ] * (False in kinds)
        if parts and not self.stored.has_counts:
            parts = ["Usual: shares plugged in. Estimate: corrected for document length alone."]
        parts += [
            "With coded(), usual is for the nearest topic's share, and the estimate is from codes "
            "and predictions together."
        ] * (True in kinds)
        level = "overall " * self.stored.has_counts + f"{100 * self.findings[0].level:g}%"
        return " ".join([*parts, f"Lower, upper: the {level} interval."])

    def _choices(self) -> list[str]:
        """What was decided for the user."""
        identity, regressions = self.stored.request.identity, self._regressions()
        notes = [identity.get(CHOSEN, "")]
        if sample := identity["sample"]:
            notes.append(f"The topics were fitted to a random {sample:,} documents, and score all.")
        notes += [
            f"The errors are {x.errors}, because {x.errors_reason}."
            for x in regressions
            if x.errors_reason
        ]
        return list(dict.fromkeys(filter(None, notes)))

    def _sample_notes(self) -> list[str]:
        return list(dict.fromkeys(note for each in self._regressions() for note in each.notes))

    def _fits(self) -> Iterator[str]:
        yield from self.stored.answer.method
        for at, fit in enumerate(self.stored.answer.fits):
            parts = [f"{fit.topics} topics", fit.start]
            parts += [f"held-out loss {fit.loss:.1%}"] * bool(np.isfinite(fit.loss))
            yield f"Fit {at}: {', '.join(parts + ['dropped'] * (not fit.retained))}."


def _reason(finding: AuditedCoefficient) -> str:
    verdict, obstacle = finding.verdict, finding.obstacle.reason
    overall = (
        f"the estimate is {figure(finding.overall.estimate)}, with an overall "
        f"{100 * finding.level:g}% interval of {ends(finding.overall)}"
    )
    if verdict is Conclusion.NOT_IDENTIFIED:
        return (
            "Models with exactly the reference model's word probabilities give both signs: "
            f"{ends(finding.equivalent)}. {obstacle or f'Over the refits, {overall}.'}"
        )
    if verdict is Conclusion.CANNOT_TELL:
        if finding.obstacle != NO_REFITS:
            return obstacle
        if not (own := finding.corrected).known:
            return TOO_NOISY.reason
        text = f"The corrected estimate is {figure(own.estimate)}, with an interval of {ends(own)}."
        return f"{text} {obstacle}"
    if verdict is Conclusion.FRAGILE:
        kept = (
            "is the same in every fit that gave one"
            if finding.sign_survives
            else "does not survive"
        )
        return f"{capital(overall)}. {_undoing(finding)} The sign {kept}."
    opening = "The usual and the overall interval both include zero:"
    if verdict is not Conclusion.NO_CLEAR_EFFECT:
        opening = f"The coefficient is {'positive' if finding.overall.estimate > 0 else 'negative'}"
        wrong = f", though the usual estimate is {figure(finding.usual.estimate)}"
        opening += f"{wrong * (verdict is Conclusion.REVERSED)}:"
    return f"{opening} {overall}. {_what_matters(finding)}"


def _from_codes(finding: AuditedCoefficient) -> str:
    if finding.verdict is Conclusion.CANNOT_TELL:
        return finding.obstacle.reason
    codes, overall, alone = finding.codes, finding.overall, finding.codes_alone
    text = (
        f"With {codes.coded:,} of {codes.documents:,} documents coded, the estimate is "
        f"{figure(overall.estimate)}, with a {100 * finding.level:g}% interval of {ends(overall)}."
    )
    if codes.coded == codes.documents:
        return text
    if (
        alone.known
        and (ratio := (overall.upper - overall.lower) / (alone.upper - alone.lower)) < 0.99
    ):
        text += f" That is {1 - ratio:.0%} narrower than from the codes alone."
    if codes.to_halve:
        return f"{text} About {codes.to_halve:,} more codes would halve the interval."
    return (
        f"{text} No number of codes would halve the interval: coding every document would narrow "
        f"it by about {1 - codes.least_width:.0%}."
    )


def _undoing(finding: AuditedCoefficient) -> str:
    usual = f"The usual interval, {ends(finding.usual)}, excludes zero"
    nearby, fits = f"nearby numbers of topics give {ends(finding.nearby)}", finding.in_nearby
    if not finding.nearby.known:
        causes = [f"{fits.fits - fits.found} lack this topic"] * (fits.found < fits.fits)
        causes += [f"the correction failed in {fits.found}"] * bool(fits.found)
        nearby = (
            f"of {counted(fits.fits, 'fit')} with nearby numbers of topics, {' and '.join(causes)}"
        )
    return {
        Step.CORRECTION: f"{usual}, but the corrected one, {ends(finding.corrected)}, does not.",
        Step.REFITS: f"{usual}, but the refits undo it: they give {ends(finding.refits)}.",
        Step.IDENTIFIED_SET: f"{usual}, but the identified set undoes it.",
        Step.TOPIC_ERROR: f"{usual}, but the allowance for error in the topics undoes it.",
        Step.NEARBY: f"{'That excludes zero' if finding.overall.sign() else usual}, but {nearby}.",
        Step.MULTIPLE_TESTING: "That excludes zero, but not once all the topics are allowed for: "
        f"Holm's p-value is {figure(finding.p_holm)}.",
    }[finding.undone_by or Step.CORRECTION]


def _what_matters(finding: AuditedCoefficient) -> str:
    step, size, estimates = (
        finding.matters or Step.SAMPLING,
        figure(finding.movement),
        finding.refits,
    )
    detail = {
        Step.SAMPLING: f"no step moves the estimate by its margin of {size}",
        Step.CORRECTION: f"it moves the estimate from {figure(finding.usual.estimate)} to "
        f"{figure(finding.corrected.estimate)}",
        Step.REFITS: f"they run from {figure(estimates.lower)} to {figure(estimates.upper)}",
    }
    return f"{_MATTERS[step]}: {detail.get(step, f'it moves the estimate by up to {size}')}."


def _agreement(fits: Agreement, where: str) -> str:
    if not fits.fits:
        return "none made"
    if fits.found and np.isnan(fits.similarity):
        return f"span of {counted(fits.fits, 'fit')} at {where}"
    found = f"found in {fits.found} of {counted(fits.fits, 'fit')} at {where}"
    return found + f", similarity {fits.similarity:.2f}+" * bool(fits.found)


def by_regression(findings: Sequence[AuditedCoefficient]) -> list[list[AuditedCoefficient]]:
    return [list(own) for _, own in groupby(findings, lambda each: each.statistic)]


def short_verdict(finding: AuditedCoefficient) -> str:
    causes = {Conclusion.FRAGILE: finding.undone_by, Conclusion.CANNOT_TELL: finding.obstacle.brief}
    cause = causes.get(finding.verdict)
    return finding.verdict + f": {cause}" * bool(cause) + " (borderline)" * bool(finding.borderline)


def regression_title(regression: AuditedRegression) -> str:
    return regression.description + f", errors {regression.errors}" * bool(regression.errors)


def p_value(value: float) -> str:
    return "" if np.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def figure(value: float) -> str:
    return number(value, DIGITS)


def ends(span: Span) -> str:
    return interval(span.lower, span.upper, DIGITS)
