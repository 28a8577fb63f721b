"""An audit's answer, as its folder stores it. Opening a folder computes none of this again."""

import math
from collections import defaultdict
from dataclasses import dataclass, fields, is_dataclass
from enum import StrEnum
from functools import partial
from typing import Any, NamedTuple, get_args, get_origin

from topicbounds.core.arrays import Array

# Raise it with any change that alters a figure: ``verify`` recomputes the current one alone.
REVISION = 3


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

    def __bool__(self) -> bool:
        return bool(self.brief)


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
NOT_TAKEN, NO_FITS, NO_CODES, NO_OBSTACLE = Span(), Agreement(), Codes(), Obstacle()


def uncorrected(length: int) -> Obstacle:
    """Of a regression with no correction. ``length`` is what one that applies would need."""
    need = f"The correction needs documents of {length} words, and too few of these have that many."
    return Obstacle("too short", f"{need} Merge short documents.") if length > 1 else NO_CORRECTION


def lacking(agreement: Agreement) -> Obstacle:
    count = f"{agreement.fits - agreement.found} of {agreement.fits} fits"
    why = "have no topic like this one, so it belongs to this fit more than to the texts"
    return Obstacle(LACKING, f"{count} {why}.")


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
    critical: float = math.nan  # of t, for one fit's interval
    usual: Span
    usual_error: float
    equivalent: Span = NOT_TAKEN
    outer: Span = NOT_TAKEN
    corrected: Span = NOT_TAKEN
    refits: Span = NOT_TAKEN
    nearby: Span = NOT_TAKEN
    overall: Span = NOT_TAKEN
    in_refits: Agreement = NO_FITS
    in_nearby: Agreement = NO_FITS
    p_value: float = math.nan
    p_holm: float = math.nan  # over the topics of ``shares ~ x``
    verdict: Conclusion = Conclusion.CANNOT_TELL
    borderline: bool | None = None  # whether another seed could well change the verdict
    obstacle: Obstacle = NO_OBSTACLE
    undone_by: Step | None = None
    matters: Step | None = None  # the step that moves the estimate most, and by how much
    movement: float = math.nan
    sign_survives: bool = False  # in the usual estimate and every fit that gave one
    followed: str = ""  # the words of the recurring topic that its keywords led to
    codes: Codes = NO_CODES
    codes_alone: Span = NOT_TAKEN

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


def as_json(value: Any) -> Any:
    """An answer or any part of it. JSON has no NaN."""
    if is_dataclass(value):
        return {name: as_json(each) for name, each in vars(value).items()}
    if isinstance(value, tuple):
        return list(map(as_json, value))
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def from_json(kind: Any, value: Any) -> Any:
    """The reverse, by the annotations. A field that a later revision added keeps its default."""
    if value is None:
        return math.nan if kind is float else None
    if is_dataclass(kind):
        known = (each for each in fields(kind) if each.name in value)
        return kind(**{x.name: from_json(x.type, value[x.name]) for x in known})  # type: ignore[operator]
    if inner := get_args(kind):  # of tuple[X, ...] or of X | None
        each = partial(from_json, inner[0])
        return tuple(map(each, value)) if get_origin(kind) is tuple else each(value)
    if issubclass(kind, tuple):
        return kind(*map(from_json, kind.__annotations__.values(), value))
    return kind(value)
