"""What each label of the ``search`` column proves, and how it is worded and drawn."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Evidence:
    label: str
    # Its witnesses have the same word probabilities, so two signs prove non-identification.
    exact_witnesses: bool = False
    optimised: bool = False  # near enough to the whole range to rest inference on
    complete: bool = False  # the whole range, so one sign is proved too
    meaning: str  # follows the label in a legend
    in_paper: str  # follows "The ranges" in a methods paragraph
    advice: str = ""  # to a user who has found one sign only
    legend: str  # in a plot
    colour: str = "#b35806"
    hatch: str | None = None  # so that a weak range stands out in black and white too


@dataclass(frozen=True)
class Found:
    """How a search found the rows of one statistic, as labels."""

    focus: str
    other: str
    derivatives: str = ""  # "analytic" or "numerical", where the search used any
    invariant: str = ""  # of the items that are the same in every factorization


EXACT = Evidence(
    label="exact",
    exact_witnesses=True,
    optimised=True,
    complete=True,
    meaning="solved analytically, so this is the whole range at these word probabilities",
    in_paper="were solved analytically",
    legend="exact range",
    colour="#0b6e4f",
)
DIRECT = Evidence(
    label="direct",
    exact_witnesses=True,
    optimised=True,
    meaning="optimised over exact factorizations; the true range is at least this wide",
    in_paper="were found by numerical optimisation over exact factorizations, and so lie inside "
    "the true ones",
    legend="optimised range",
    colour="#2166ac",
)
POOLED = Evidence(
    label="pooled",
    exact_witnesses=True,
    meaning="read off witnesses sought for other rows, so probably much too narrow",
    in_paper="were not optimised, and are probably much too narrow",
    advice="This row was not optimised: put it in focus before relying on it.",
    legend="pooled: probably much too narrow",
    colour="#6e7781",
    hatch="////",
)
WALK = Evidence(
    label="walk",
    exact_witnesses=True,
    meaning="the spread of a random walk over exact factorizations, probably much too narrow",
    in_paper="are the spread of a random walk over exact factorizations, and are probably much "
    "too narrow",
    advice="The walk misses most of the range.",
    legend="random walk: probably too narrow",
    hatch="\\\\\\\\",
)
RESTARTS = Evidence(
    label="restarts",
    meaning="the spread of approximate factorizations from many starts, which miss the extremes",
    in_paper="are the spread of approximate factorizations from many starts, which tend to miss "
    "the extremes",
    advice="Restarts miss the extremes: try the direct search.",
    legend="range over restarts",
)
PROFILE = Evidence(
    label="profile",
    meaning="the values reached within the allowed loss of log-likelihood; others may exist",
    in_paper="are the values that we reached within that loss",
    legend="range within the loss",
    colour="#2166ac",
)
KNOWN = {each.label: each for each in (EXACT, DIRECT, POOLED, WALK, RESTARTS, PROFILE)}


def evidence_for(label: str, exact_witnesses: bool = False) -> Evidence:
    """A label that is not ours proves nothing, unless its search said its witnesses are exact."""
    if label in KNOWN:
        return KNOWN[label]
    kind = "exact factorizations" if exact_witnesses else "models, not known to be exact,"
    return Evidence(
        label=label,
        exact_witnesses=exact_witnesses,
        meaning=f"the spread of the {kind} that a search of your own found",
        in_paper=f"are the spread of the {kind} that a search of our own found",
        advice="Compare it with the direct search.",
        legend="range from your own search",
        hatch="xxx",
    )
