"""``shares ~ x``: one regression for each topic, all on the same arrays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from topicbounds.core.errors import InputError, listing
from topicbounds.core.model import Factorization
from topicbounds.statistics.measure import NamedTopic
from topicbounds.statistics.naming import name_every_topic
from topicbounds.statistics.per_document import DocumentMeasure
from topicbounds.statistics.regression.estimates import Estimate
from topicbounds.statistics.transforms import scaled_over


def outcome_topics(
    model: Factorization, regressors: Iterable[DocumentMeasure]
) -> tuple[dict[int, NamedTopic], list[str]]:
    """The topics that get a regression, by number, and notes on those that do not."""
    named = name_every_topic(model)
    taken = {topic.locate(model.topics) for each in regressors for topic in each.named_topics}
    reasons = {
        "no term is more probable in them than in every other topic, as when a topic is unused "
        "or a duplicate": set(range(len(model.topics))) - named.keys(),
        "their share is a regressor": taken,
    }
    notes = [
        f"These topics have no regression, because {reason}: {listing(sorted(numbers), 20)}."
        for reason, numbers in reasons.items()
        if numbers
    ]
    if not (left := {number: topic for number, topic in named.items() if number not in taken}):
        raise InputError(f"No topic is left to be the outcome. {' '.join(notes)}")
    return left, notes


def for_each_topic(
    estimates: Sequence[Estimate],
    outcomes: Mapping[int, tuple[DocumentMeasure, ...]],
    notes: Sequence[str],
) -> list[Estimate]:
    """Each of one topic's estimates for every topic in turn. ``outcomes`` lead the sources."""
    design = estimates[0].design
    shared = design.sources[len(outcomes[min(outcomes)]) :]
    designs = {
        number: replace(design, sources=(*(scaled_over(x, design.rows) for x in own), *shared))
        for number, own in outcomes.items()
    }
    return [
        replace(
            estimate,
            topic=number,
            design=designs[number],
            named_topics=(own[0].named_topics[0], *estimate.named_topics[1:]),
            notes=(*estimate.notes, *notes),
        )
        for estimate in estimates
        for number, own in outcomes.items()
    ]
