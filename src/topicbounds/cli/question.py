"""The options that say what to bound: statistics, regressions, names and restrictions."""

from __future__ import annotations

import argparse
from functools import partial
from typing import TYPE_CHECKING, Any

import topicbounds as tb
from topicbounds.core.errors import InputError

if TYPE_CHECKING:
    from topicbounds.identified_set.restrictions import Restriction
    from topicbounds.statistics.binding import Request

REGRESSION_OPTIONS = ("errors", "time", "unit", "aggregate", "weights", "where")


def add_question_options(parser: argparse.ArgumentParser, *, statistics: bool = True) -> None:
    add = parser.add_argument_group("what to bound").add_argument
    add("--regress", action="append", metavar="FORMULA", help='such as "herfindahl ~ x + z | firm"')
    if statistics:
        add("--statistic", action="append", metavar="S", help='such as entropy or "share(oil)"')
    parser.set_defaults(statistic=None)
    add(
        "--focus",
        action="append",
        metavar="NAME",
        help='what to optimise: a regressor, a statistic, STATISTIC:ITEM, "curve(X)" for a '
        "spline, or all (default: the first regressor); other rows are pooled",
    )
    add("--name", action="append", metavar="LABEL=WORD,WORD", help="name a topic by keywords")
    add(
        "--errors",
        metavar="TYPE",
        help='adds t and confidence intervals: classical, hc1, "cluster(A)", "cluster(A, B)", '
        '"crv3(A)" for few clusters, "newey_west(4)" or "driscoll_kraay(4)"',
    )
    add("--time", metavar="COLUMN", help="the period, for lag, diff, newey_west and driscoll_kraay")
    add("--unit", metavar="COLUMN", help="the panel's unit, within which lag and diff are taken")
    add("--aggregate", metavar="COLUMNS", help='regress group means, as by "firm, quarter(date)"')
    add("--weights", metavar="COLUMN", help="regression weights")
    add("--where", metavar="FILTER", help='the regression\'s sample, such as "year >= 1990"')
    add("--level", type=float, default=0.95, help="of intervals (default: 0.95)")


def add_restriction_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("restrictions (each may be repeated)")
    add = partial(group.add_argument, action="append", default=[])
    add("--keywords", metavar="WORD,WORD", help="each is most probable in one and the same topic")
    add("--dominant", metavar="WORD[,WORD]", help="each has its own topic, which holds 90%% of it")
    parts = "DOCUMENT", "TOPIC", "LOWER", "UPPER"
    add("--share-bound", nargs=4, metavar=parts, help="on one document's share of a named topic")


def read_statistics(arguments: argparse.Namespace) -> list[Request]:
    """Herfindahl's index, where nothing else is asked for."""
    from topicbounds.statistics.binding import as_statistic

    options = {name: getattr(arguments, name) for name in REGRESSION_OPTIONS}
    if not arguments.regress and (given := [name for name, value in options.items() if value]):
        raise InputError(f"--{given[0]} belongs to a regression. Give one with --regress.")
    options |= {"names": _names(arguments), "level": arguments.level}
    statistics: list[Request] = [tb.Regression(x, **options) for x in arguments.regress or ()]
    statistics += [as_statistic(each, options["names"]) for each in arguments.statistic or ()]
    return statistics or ["herfindahl"]


def read_restrictions(arguments: argparse.Namespace) -> list[Restriction]:
    restrictions: list[Restriction] = [tb.Keywords(words_in(each)) for each in arguments.keywords]
    restrictions += [tb.DominantWords(words_in(each)) for each in arguments.dominant]
    for document, topic, lower, upper in arguments.share_bound:
        try:
            limits = {"lower": float(lower), "upper": float(upper)}
        except ValueError:
            raise InputError(
                f"--share-bound needs two numbers from 0 to 1, not {lower!r} and {upper!r}."
            ) from None
        named = _names(arguments).get(topic, _topic(topic))
        restrictions.append(tb.ShareBound(document, named, **limits))
    return restrictions


def words_in(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def _names(arguments: argparse.Namespace) -> dict[str, Any]:
    pairs = [each.partition("=") for each in arguments.name or ()]
    names = {label.strip(): _topic(words) for label, _, words in pairs}
    if len(names) < len(pairs) or not all(label.strip() and words for label, _, words in pairs):
        raise InputError("Write --name as LABEL=WORD,WORD, once for each label.")
    return names


def _topic(text: str) -> Any:
    return int(text) if text.strip().isdecimal() else words_in(text)
