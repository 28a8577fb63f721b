"""What a paper calls a result's regressions, variables and topics, given the user's labels."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

from topicbounds.core.errors import InputError, suggestion
from topicbounds.corrections.findings import AuditedCoefficient
from topicbounds.corrections.regressions import AuditedRegression
from topicbounds.results.audit import Audit
from topicbounds.results.bounds import Bounds
from topicbounds.results.phrases import (
    errors_of,
    errors_words,
    outcome_words,
    quoted,
    regressor_words,
    topic_words,
)
from topicbounds.statistics.regression.estimates import Coefficients, plain
from topicbounds.store.stored_run import StoredRun

# By a column, a term of a formula or a topic's number.
VariableLabels: TypeAlias = Mapping[Any, str] | None
_Result = TypeVar("_Result", bound=Audit | Bounds)


def stored(result: Audit | Bounds) -> StoredRun:
    if not isinstance(result, Audit | Bounds):
        raise InputError(
            f"Give a result, not a {type(result).__name__}. Open a folder with read_audit or "
            "read_run."
        )
    return result.stored if isinstance(result, Audit) else result.run


def with_topic_labels(result: _Result, labels: VariableLabels) -> _Result:
    """The same result, whose topics have the labels that are given by number."""
    run = stored(result)
    if not isinstance(labels, Mapping | None):
        raise InputError('Give the labels as a dict, such as {"pid": "Party", 0: "Jobs"}.')
    topics = {int(x): str(y) for x, y in (labels or {}).items() if str(x).isdecimal()}
    if max(topics, default=0) >= (count := run.outcome.n_topics):
        raise InputError(f"There is no topic {max(topics)}: they run from 0 to {count - 1}.")
    if topics.items() <= run.topic_names.items():
        return result
    vars(copy := replace(run)).update(vars(run), topic_names={**run.topic_names, **topics})
    return type(result)(copy)  # type: ignore[arg-type]


class Names:
    """Calling it puts the labels into a phrase about variables."""

    def __init__(self, result: Audit | Bounds, labels: VariableLabels = None) -> None:
        self.result = with_topic_labels(result, labels)
        self.run = stored(self.result)
        families: dict[str, list[Coefficients]] = {}
        for each in self.run.measures:
            if isinstance(each, Coefficients) and not getattr(each, "frame", 0):
                families.setdefault(each.name, []).append(each)
        # For each regression, its outcomes: one, or one for each topic.
        self.regressions = list(families.values())
        given = {str(x): str(y) for x, y in (labels or {}).items() if not str(x).isdecimal()}
        self._labels = dict(pair for each in given.items() for pair in self._replaced(*each))

    def __call__(self, phrase: str) -> str:
        if not self._labels:
            return phrase
        return _finder(*self._labels).sub(lambda found: self._labels[found[1]], phrase)

    def number(self, measure: Coefficients) -> str:
        return f"({[each[0].name for each in self.regressions].index(measure.name) + 1})"

    def outcome(self, measure: Coefficients) -> str:
        return self(outcome_words(self.run, measure, measure.topic is not None))

    def regressor(self, measure: Coefficients, item: str) -> str:
        """Or a contrast, as the sum that it is."""
        if item in measure.items:
            return self(regressor_words(self.run, measure, measure.items.index(item)))
        assert isinstance(measure, AuditedRegression)
        weights = next(each.weights for each in measure.targets if each.name == item)
        terms = (
            f"{'-+'[weight > 0]} {f'{abs(weight):g} ' * (abs(weight) != 1)}"
            + self.regressor(measure, name)
            for name, weight in weights
        )
        return " ".join(terms).removeprefix("+ ")

    def topic(self, measure: Coefficients) -> str:
        """Of ``shares ~ x``: its label, or else its number and words."""
        if (number := measure.topic) is None:
            return ""
        if number in self.run.topic_names:
            return self.run.topic_names[number]
        if isinstance(self.result, Audit):
            return f"{number}: {self.result.narrator.topic_label(number)}"
        return f"{number}: {topic_words(self.run, measure.named_topics[0])}"

    def coefficient(self, found: AuditedCoefficient) -> str:
        """What follows "the coefficient on"."""
        assert isinstance(self.result, Audit)
        own = self.result.stored.regressions[found.regression]
        where = f" for the topic {quoted(self.result.narrator.label(found))}"
        where *= found.topic is not None
        where += f" in {self.number(own)}" * (len(self.regressions) > 1)
        return self.regressor(own, found.item) + where

    def errors(self, measure: Coefficients) -> str:
        """What follows "Standard errors are": their kind, and why it was chosen."""
        if not isinstance(measure, AuditedRegression):
            return self(errors_of(self.run, measure))
        said, usual = (
            errors_words(x.variance, measure.labels) for x in (measure.corrected, measure)
        )
        said += f", because {measure.errors_reason}" * bool(measure.errors_reason)
        if not said.startswith(usual):
            said += f" (for the usual estimates they are {usual})"
        return self(said)

    def _replaced(self, name: str, label: str) -> Iterator[tuple[str, str]]:
        """The words that a label stands for, each with what it becomes."""
        run, known = self.run, dict[str, tuple[str, str]]()
        for each in (family[0] for family in self.regressions):
            for topic in each.named_topics[each.topic is not None :]:
                known[topic.name] = quoted(topic_words(run, topic)), quoted(label)
            for source in each.design.sources if each.topic is None else ():
                known[source.name] = source.words(lambda x: quoted(topic_words(run, x))), label
            known |= {x: (regressor_words(run, each, at), label) for at, x in enumerate(each.items)}
            if each.labels:
                known[each.labels.outcome] = outcome_words(run, each, each.topic is not None), label
        found = [pair for x, pair in known.items() if plain(x) == plain(name)]
        columns = [*map(str, run.labels.metadata.columns)]
        if not (found or name in columns or _finder(name).search(" ".join(known))):
            raise InputError(
                f"There is no variable {name!r} to label. {suggestion(name, [*known, *columns])}",
                see="--label",
            )
        yield from [(name, label)] if name in columns else found or [(name, label)]


def _finder(*phrases: str) -> re.Pattern[str]:
    """Whole words with any article, the longest first, but no column's value or topic's name."""
    either = "|".join(map(re.escape, sorted(phrases, key=len, reverse=True)))
    return re.compile(rf"(?<![\w“])(?<!= )(?:the )?({either})(?!\w)")
