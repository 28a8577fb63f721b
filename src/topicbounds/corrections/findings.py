"""An audit's answer, as its folder stores it. Opening a folder computes none of this again."""

import math
from collections import defaultdict
from dataclasses import asdict, dataclass, fields
from enum import StrEnum
from typing import Any, NamedTuple

from topicbounds.core.arrays import Array

# Raise it with any change that alters a figure: ``verify`` recomputes the current one alone.
REVISION = 2


class Conclusion(StrEnum):
    """In the order in which they are tried."""

    NOT_IDENTIFIED = "not identified"
    CANNOT_TELL = "cannot tell"
    REVERSED = "reversed"
    HOLDS = "holds"
    FRAGILE = "fragile"
    NO_CLEAR_EFFECT = "no clear effect"


class Step(StrEnum):
    """What moves a coefficient, or undoes a result."""

    SAMPLING = "sampling"
    CORRECTION = "correction"
    TOPIC_ERROR = "topics' error"
    IDENTIFIED_SET = "identified set"
    REFITS = "refits"
    NEARBY = "nearby K"
    MULTIPLE_TESTING = "multiple tests"


class Span(NamedTuple):
    """An estimate within an interval or a range. All three are NaN for a step not taken."""

    estimate: float = math.nan
    lower: float = math.nan
    upper: float = math.nan

    @property
    def known(self) -> bool:
        return not math.isnan(self.lower + self.upper)

    def sign(self, rounding: float = 0.0) -> int:
        """That of the whole span, or 0 if it reaches zero or is unknown."""
        return int(self.lower > rounding) - int(self.upper < -rounding)

    @classmethod
    def of(cls, values: Array) -> "Span":
        ends = (values.mean(), values.min(), values.max()) if len(values) else ()
        return cls(*map(float, ends))

    @classmethod
    def around(cls, estimate: float, margin: float) -> "Span":
        return cls(float(estimate), float(estimate - margin), float(estimate + margin))


class Agreement(NamedTuple):
    """Of some fits: those that have the regression's topics, and those that gave an estimate."""

    fits: int = 0
    found: int = 0
    estimated: int = 0
    similarity: float = math.nan  # the least among those found; NaN where no topic is named


class Codes(NamedTuple):
    """Of a regression with ``coded()``: how many are coded, and what more codes would gain."""

    coded: int = 0
    documents: int = 0
    least_width: float = math.nan  # of the interval with all coded, over its present width
    to_halve: int = 0  # further codes; 0 where all of them would not halve it


class Obstacle(NamedTuple):
    """Why nothing can be told: in a few words, and in full with the way on."""

    brief: str = ""
    reason: str = ""


NO_COUNTS = Obstacle(
    "no counts",
    "Correcting the estimate and refitting need the word counts that the model was fitted to. Give "
    "those first, and the model beside them. With only the documents' lengths, --lengths corrects "
    "a regression on shares, or of a share or the Herfindahl index.",
)
NO_REFITS = Obstacle(
    "no refits",
    "The correction allows for the documents' lengths, but not for other fits of the model "
    "or for error in its topics. Those need the word counts.",
)
NO_CORRECTION = Obstacle(
    "no correction",
    "No correction for document length is known for this regression. There is one for a built-in "
    "statistic as the outcome, and for shares as regressors.",
)
TOO_NOISY = Obstacle(
    "too noisy",
    "The correction fails here: in documents this short, noise is most of what is measured, or its "
    "standard error is undefined. Average over groups with --aggregate, merge short documents, or "
    "use fewer topics.",
)
LACKING = "topic not found"


def too_short(length: int) -> Obstacle:
    need = f"The correction needs documents of {length} words, and too few of these have that many."
    return Obstacle("too short", f"{need} Merge short documents.")


def lacking(agreement: Agreement) -> Obstacle:
    count = (
        f"{agreement.fits - agreement.found} of {agreement.fits} fits have no topic like this one"
    )
    return Obstacle(LACKING, f"{count}, so it belongs to this fit more than to the texts.")


@dataclass(frozen=True, eq=False, kw_only=True)
class AuditedCoefficient:
    """All that an audit found about one coefficient, contrast or prediction."""

    regression: int  # its place among the audited regressions
    column: int  # in the arrays of the fits' estimates
    statistic: str
    item: str
    role: str
    topic: int | None  # the outcome's number, in ``shares ~ x``
    level: float
    critical: float  # of t, for one fit's interval
    usual: Span
    usual_error: float
    equivalent: Span
    outer: Span
    corrected: Span
    refits: Span
    nearby: Span
    overall: Span
    in_refits: Agreement
    in_nearby: Agreement
    p_value: float
    p_holm: float = math.nan  # over the topics of ``shares ~ x``
    verdict: Conclusion
    borderline: bool | None = None  # whether another seed could well change the verdict
    obstacle: Obstacle = Obstacle()  # noqa: RUF009 (a named tuple is immutable)
    undone_by: Step | None = None
    matters: Step | None = None  # the step that moves the estimate most, and by how much
    movement: float = math.nan
    sign_survives: bool = False  # in the usual estimate and every fit that gave one
    followed: str = ""  # the words of the recurring topic that its keywords led to
    codes: Codes = Codes()  # noqa: RUF009
    codes_alone: Span = Span()  # noqa: RUF009

    @property
    def steps(self) -> dict[str, Span]:
        """By their names in audit.csv. One that only other findings have is blank."""
        names = ("usual", "equivalent", "corrected", "refits", "topics", "overall")
        steps = {x: getattr(self, "nearby" if x == "topics" else x) for x in names}
        alone = {"codes alone": self.codes_alone} if self.codes.coded else {}
        return defaultdict(Span, alone | steps)


class Counterpart(NamedTuple):
    """A recurring topic that is part of one that does not recur."""

    of: int  # the place of the coefficient that has no verdict
    topic: int  # in the reference model
    counterpart: int  # in the consensus
    weight: float
    words: str
    finding: int  # the place of the coefficient with the counterpart in the topic's stead


class FitRecord(NamedTuple):
    name: str  # of its files in refits/ and estimates/
    start: str
    topics: int
    loss: float  # on held-out words, as a share of the gain over word frequencies
    retained: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Answer:
    revision: int = REVISION
    coefficients: tuple[AuditedCoefficient, ...]
    counterparts: tuple[Counterpart, ...] = ()
    fits: tuple[FitRecord, ...]
    top_words: tuple[tuple[str, ...], ...]  # of the reference model's topics
    recurrence: tuple[float, ...] = ()  # for each of those, the share of the refits that have it
    method: tuple[str, ...]  # sentences for a paper
    omitted: tuple[str, ...]  # what the verdicts do not allow for

    def stored(self) -> dict[str, Any]:
        return _plain(asdict(self))

    @classmethod
    def restored(cls, content: dict[str, Any]) -> "Answer":
        parts: dict[str, Any] = {
            "coefficients": map(_coefficient, content["coefficients"]),
            "counterparts": (Counterpart(*each) for each in content["counterparts"]),
            "fits": (FitRecord(*_numbers(each)) for each in content["fits"]),
            "top_words": map(tuple, content["top_words"]),
        }
        parts |= {name: content[name] for name in ("recurrence", "method", "omitted")}
        parts = {name: tuple(each) for name, each in parts.items()}
        return cls(revision=content["revision"], **parts)


def _plain(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _numbers(values: list[Any]) -> list[Any]:
    return [math.nan if each is None else each for each in values]


def _coefficient(content: dict[str, Any]) -> AuditedCoefficient:
    """A field that a later revision added keeps its default."""
    own = {}
    for each in (each for each in fields(AuditedCoefficient) if each.name in content):
        kind, value = each.type, content[each.name]
        if kind in (Span, Agreement, Obstacle, Codes):
            value = kind(*_numbers(value))
        elif kind is float:
            (value,) = _numbers([value])
        elif value is not None and kind in (Conclusion, Step | None):
            value = (Conclusion if kind is Conclusion else Step)(value)
        own[each.name] = value
    return AuditedCoefficient(**own)
