"""What is said about an audit: the verdicts in words, the tables, the warnings and the notes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from topicbounds.core.errors import Caution
from topicbounds.corrections.coding import coded_sources
from topicbounds.corrections.correction import JUDGED, AuditedRegression
from topicbounds.corrections.findings import (
    LACKING,
    NO_REFITS,
    TOO_NOISY,
    Agreement,
    AuditedCoefficient,
    Conclusion,
    Span,
    Step,
)
from topicbounds.fit.ensemble import MOST_ADDED_UP_TO, REFITS
from topicbounds.fit.planning import CHOSEN
from topicbounds.results.rows import regression_number
from topicbounds.results.summary import EACH_VERDICT, Result, Summary, Table
from topicbounds.results.verdicts import Verdict
from topicbounds.results.wording import (
    FEW,
    capital,
    counted,
    distinct,
    first_notes,
    grouped,
    interval,
    number,
    outer_interval,
)
from topicbounds.store.stored_audit import StoredAudit

DIGITS, LABEL_WORDS = 3, 3
MATERIAL_SHIFT = 0.2  # of the overall interval's width
ROWS_ON_SCREEN, MOST_ROWS = 36, 500
_MATTERS = {
    Step.SAMPLING: "Sampling error matters most",
    Step.CORRECTION: "The correction matters most",
    Step.IDENTIFIED_SET: "The identified set matters most",
    Step.REFITS: "The refits matter most",
    Step.NEARBY: "The number of topics matters most",
}


class AuditNarrative(Result):
    """The part of an ``Audit`` that is in words."""

    stored: StoredAudit

    @cached_property
    def coefficients(self) -> list[AuditedCoefficient]:
        """Those of the user's own regressions: in focus or not, contrasts and predictions."""
        regressions, every = self.stored.regressions, self.stored.answer.coefficients
        own = (each for each in every if not regressions[each.regression].frame)
        untold = Conclusion.CANNOT_TELL  # for which earlier releases stored an interval too
        return [replace(x, overall=Span()) if x.verdict is untold else x for x in own]

    @cached_property
    def findings(self) -> list[AuditedCoefficient]:
        """Those that get a verdict."""
        return [each for each in self.coefficients if each.role in JUDGED]

    @property
    def verdicts(self) -> tuple[Verdict, ...]:
        """One for each coefficient in focus."""
        return tuple(map(self.verdict_on, self.findings))

    def in_brief(self) -> Summary:
        """One screen: the answer, one table a regression, and the warnings."""
        notes = distinct(note for each in self._regressions for note in each.notes)
        (documents, terms), topics = self.stored.shape, self.stored.outcome.n_topics
        whose = "your model" if self.stored.has_own_model else "our fit"
        overviews = self._overviews(ROWS_ON_SCREEN)
        tables = overviews or [self.steps_table(self.findings[0])]
        return Summary(
            title=f"Audit of {whose}: {documents:,} documents, {terms:,} terms, {topics} topics",
            answer=self._answer(),
            tables=[*tables, *self.counterpart_tables(ROWS_ON_SCREEN)],
            legend=[self._legend()] if overviews else [],
            warnings=self.cautions,
            notes=[*self._choices(), *first_notes(notes)],
        )

    def in_full(self) -> Summary:
        listed, regressions = self.findings[:MOST_ROWS], self._regressions
        tables = self._overviews(MOST_ROWS) + self.counterpart_tables(MOST_ROWS)
        notes = distinct(note for each in regressions for note in each.notes)
        return replace(
            self.in_brief(),
            tables=[*tables, *map(self.steps_table, listed)],
            notes=[*self._choices(), *self.stored.outcome.notes, *notes],
            details={
                EACH_VERDICT: [str(self.verdict_on(x)) for x in listed if len(listed) > FEW],
                "The fits": [*self.stored.answer.method, *self._fits()],
                "Conventions": distinct(x for each in regressions for x in each.conventions),
            },
        )

    def _answer(self) -> list[str]:
        findings = self.findings
        if len(findings) <= FEW:
            return list(map(str, self.verdicts))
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
            some = "One verdict is" if count == 1 else f"{count:,} verdicts are"
            lines.append(f"{some} borderline: another seed could well change it. {self._settling}")
        obstacles = {x.obstacle.brief: x.obstacle.reason for x in findings if x.obstacle.brief}
        if self.stored.answer.counterparts:
            obstacles[LACKING] = "The recurring topics that make up each one are judged below."
        elif LACKING in obstacles:
            obstacles[LACKING] = "Most of the refits have no topic like it."
        return lines + [f"{capital(brief)}: {reason}" for brief, reason in obstacles.items()]

    def topic_label(self, topic: int | None) -> str:
        """The user's label for a topic, or else its top words."""
        if topic is None:
            return ""
        words = ", ".join(self.stored.answer.top_words[topic][:LABEL_WORDS])
        return self.stored.topic_names.get(topic, words)

    def _name(self, finding: AuditedCoefficient) -> str:
        if finding.topic is not None:
            return f"{finding.item} on topic {finding.topic} ({self.topic_label(finding.topic)})"
        return f"{finding.item} on {self.stored.regressions[finding.regression].labels.outcome}"

    def verdict_on(self, finding: AuditedCoefficient) -> Verdict:
        """The verdict, the figures that it rests on, and the step that matters."""
        parts = [_reason(finding)]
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
        blends = (each.of for each in self.stored.answer.counterparts)
        if finding.obstacle.brief == LACKING and finding.column in blends:
            parts.append("The recurring topics that make it up are judged below.")
        if finding.borderline:
            parts.append(f"Another seed could well change this verdict. {self._settling}")
        headline = f"{finding.verdict.upper()}{', BUT BORDERLINE' * bool(finding.borderline)}."
        said = str(finding.verdict), headline, " ".join(parts)
        name = self._numbered(finding, self._name(finding))
        return Verdict(finding.statistic, finding.item, *said, topic=finding.topic, name=name)

    def steps_in_words(self, finding: AuditedCoefficient) -> dict[str, str]:
        regression = self.stored.regressions[finding.regression]
        overall = f"{100 * finding.level:g}% interval"
        if regression.coding:
            topics = (each.nearest or 0 for each in coded_sources(regression.design))
            nearest = "; ".join(f"{x} ({self.topic_label(x)})" for x in topics)
            return {
                "usual": f"nearest topic's share: {nearest}",
                "codes alone": f"the {finding.codes.coded:,} coded documents",
                "overall": f"codes and predictions, {overall}",
            }
        outer = outer_interval(*finding.outer[1:], DIGITS)
        searched = f"identified set{outer and f'; proved within {outer}'}"
        counts = self.stored.has_counts or any(x.lengths is not None for x in self._regressions)
        uncorrected = "none is valid" if counts else "needs the counts"
        alone = len(self.stored.answer.fits) == finding.in_refits.fits == 1
        return {
            "usual": "shares plugged in",
            "equivalent": searched if finding.equivalent.known else "not searched",
            "corrected": regression.method.brief if regression.method else uncorrected,
            "refits": "this one fit alone" if alone else _agreement(finding.in_refits, "this K"),
            "topics": _agreement(finding.in_nearby, "nearby K"),
            "overall": overall,
        }

    def steps_table(self, finding: AuditedCoefficient) -> Table:
        meanings, steps = self.steps_in_words(finding), finding.steps
        width = max(map(len, meanings))
        rows = [{"step": f"{x:<{width}}  {y}", **_figures(steps[x])} for x, y in meanings.items()]
        rows[-1]["verdict"] = str(finding.verdict)
        subject = finding.item if finding.topic is None else self._name(finding)
        return Table(f"{subject} in {self._title(finding)}", rows)

    def _overviews(self, most: int) -> list[Table]:
        """Of several coefficients: one for each regression. The least clear are left out first."""
        listed, tables = clearest(self.findings, most), []
        for own in grouped(self.findings, lambda each: each.statistic).values():
            first, several = own[0], len({each.item for each in own}) > 1
            rows = [self._row(each, several) for each in own if each in listed]
            title = f"{first.item} in " * (first.topic is not None and not several)
            title += self._title(first)
            more = [f"audit.csv has {counted(len(own) - len(rows), 'more coefficient')}."]
            tables.append(Table(self._numbered(first, title), rows, more * (len(rows) < len(own))))
        return tables * (len(self.findings) > 1)

    def _row(self, found: AuditedCoefficient, several_items: bool) -> dict[str, str]:
        regression, refitted = self.stored.regressions[found.regression], self.stored.has_counts
        topic = f"{found.topic} {self.topic_label(found.topic)}" + f": {found.item}" * several_items
        row = {"item": found.item} if found.topic is None else {"topic": topic}
        row["usual"] = figure(found.usual.estimate)
        row["codes alone"] = figure(found.codes_alone.estimate)
        row |= _figures(found.overall if refitted or regression.coding else found.corrected)
        p = found.p_holm
        row["Holm p"] = "" if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"
        if regression.named_topics and refitted:
            row["found"] = f"{found.in_refits.found}/{found.in_refits.fits}"
        return row | {"verdict": short_verdict(found)}

    def counterpart_tables(self, most: int) -> list[Table]:
        answer, rows = self.stored.answer, []
        several = len({(x.statistic, x.item) for x in self.findings}) > 1
        for at, parts in grouped(answer.counterparts, lambda each: each.of).items():
            own, topic = answer.coefficients[at], parts[0].topic
            item = f", for {self._numbered(own, own.item)}" * several
            rows.append({"topic": f"{topic} {self.topic_label(topic)}{item}"})
            for each in parts:
                other, words = answer.coefficients[each.finding], each.words.split(", ")[:4]
                row = {"topic": f"    {', '.join(words)}", "weight": f"{each.weight:.0%}"}
                rows.append(row | _figures(other.overall) | {"verdict": short_verdict(other)})
        title = "Topics that do not recur, each as a blend of those that do"
        notes = ["counterparts.csv has the rest."] * (len(rows) > most)
        return [Table(title, rows[:most], notes)] * bool(rows)

    @cached_property
    def cautions(self) -> list[Caution]:
        found, regressions = [*self.stored.outcome.warnings], self._regressions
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
        return distinct(found)

    def _title(self, finding: AuditedCoefficient) -> str:
        regression = self.stored.regressions[finding.regression]
        return regression.description + f", errors {regression.errors}" * bool(regression.errors)

    def _numbered(self, finding: AuditedCoefficient, text: str) -> str:
        return f"{regression_number(self.stored, finding.statistic)} {text}".lstrip()

    @property
    def _regressions(self) -> list[AuditedRegression]:
        return [each for each in self.stored.regressions if not each.frame]

    @property
    def _settling(self) -> str:
        if (count := self.stored.outcome.count) >= MOST_ADDED_UP_TO:
            return "So many refits have not settled it: report it as borderline, or get more data."
        more = max(4 * count, REFITS)
        return f"More refits may settle it: give this folder as --model, with --refits {more}."

    def _legend(self) -> str:
        refitted, coded = self.stored.has_counts, [x.coding for x in self._regressions]
        how = ", and averaged over the refits" if refitted else " alone"
        by_refits = refitted and not all(coded)
        named = any(each.named_topics for each in self._regressions)
        parts = {
            "Usual: shares plugged in.": not all(coded),
            f"Estimate: corrected for document length{how}.": not all(coded),
            "Found: the refits that have the topic.": by_refits and named,
            "A fragile verdict names the step that undoes the result.": by_refits,
            "With coded(), usual is for the nearest topic's share, and the estimate is from codes "
            "and predictions together.": any(coded),
        }
        level = "overall " * refitted + f"{100 * self.findings[0].level:g}%"
        return " ".join([*filter(parts.get, parts), f"Lower, upper: the {level} interval."])

    def _choices(self) -> list[str]:
        """What was decided for the user."""
        identity = self.stored.request.identity
        notes = [identity.get(CHOSEN, "")]
        if sample := identity["sample"]:
            notes.append(f"The topics were fitted to a random {sample:,} documents, and score all.")
        for each in (each for each in self._regressions if each.errors_reason):
            notes.append(f"The errors are {each.errors}, because {each.errors_reason}.")
        return distinct(notes)

    def _fits(self) -> Iterator[str]:
        for at, fit in enumerate(self.stored.answer.fits):
            loss = f", held-out loss {fit.loss:.1%}" * bool(np.isfinite(fit.loss))
            dropped = ", dropped" * (not fit.retained)
            yield f"Fit {at}: {fit.topics} topics, {fit.start}{loss}{dropped}."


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
    if finding.codes.coded:
        return _from_codes(finding)
    if verdict is Conclusion.FRAGILE:
        same = "is the same in every fit that gave one"
        kept = same if finding.sign_survives else "does not survive"
        return f"{capital(overall)}. {_undoing(finding)} The sign {kept}."
    opening = "The usual and the overall interval both include zero:"
    if verdict is not Conclusion.NO_CLEAR_EFFECT:
        opening = f"The coefficient is {'positive' if finding.overall.estimate > 0 else 'negative'}"
        wrong = f", though the usual estimate is {figure(finding.usual.estimate)}"
        opening += f"{wrong * (verdict is Conclusion.REVERSED)}:"
    return f"{opening} {overall}. {_what_matters(finding)}"


def _from_codes(finding: AuditedCoefficient) -> str:
    codes, overall, alone = finding.codes, finding.overall, finding.codes_alone
    text = (
        f"With {codes.coded:,} of {codes.documents:,} documents coded, the estimate is "
        f"{figure(overall.estimate)}, with a {100 * finding.level:g}% interval of {ends(overall)}."
    )
    if codes.coded == codes.documents:
        return text
    if (ratio := (overall.upper - overall.lower) / (alone.upper - alone.lower)) < 0.99:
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
        nearby = f"of {counted(fits.fits, 'fit')} with nearby numbers of topics, "
        nearby += " and ".join(causes)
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
    step, size, refits = finding.matters or Step.SAMPLING, figure(finding.movement), finding.refits
    detail = {
        Step.SAMPLING: f"no step moves the estimate by its margin of {size}",
        Step.CORRECTION: f"it moves the estimate from {figure(finding.usual.estimate)} to "
        f"{figure(finding.corrected.estimate)}",
        Step.REFITS: f"they run from {figure(refits.lower)} to {figure(refits.upper)}",
    }
    return f"{_MATTERS[step]}: {detail.get(step, f'it moves the estimate by up to {size}')}."


def _agreement(fits: Agreement, where: str) -> str:
    if not fits.fits:
        return "none made"
    if fits.found and np.isnan(fits.similarity):
        return f"span of {counted(fits.fits, 'fit')} at {where}"
    found = f"found in {fits.found} of {counted(fits.fits, 'fit')} at {where}"
    return found + f", similarity {fits.similarity:.2f}+" * bool(fits.found)


def clearest(findings: Sequence[AuditedCoefficient], most: int) -> set[AuditedCoefficient]:
    return set(sorted(findings, key=lambda each: np.nan_to_num(each.p_value, nan=2))[:most])


def short_verdict(finding: AuditedCoefficient) -> str:
    causes = {Conclusion.FRAGILE: finding.undone_by, Conclusion.CANNOT_TELL: finding.obstacle.brief}
    cause = causes.get(finding.verdict)
    return finding.verdict + f": {cause}" * bool(cause) + " (borderline)" * bool(finding.borderline)


def _figures(span: Span) -> dict[str, str]:
    return {name: figure(value) for name, value in span._asdict().items()}


def figure(value: float) -> str:
    return number(value, DIGITS)


def ends(span: Span) -> str:
    return interval(span.lower, span.upper, DIGITS)
