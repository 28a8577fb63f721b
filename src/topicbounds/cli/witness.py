"""``topicbounds witness``: write the model that attains one end of a range."""

import argparse
from pathlib import Path

import topicbounds as tb


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="a finished run")
    add("--statistic", required=True, metavar="S", help="as in ranges.csv, such as coefficient")
    add("--item", required=True, metavar="I", help="as in ranges.csv, such as a regressor")
    add("--topic", type=int, metavar="K", help="as in ranges.csv, after shares ~ x")
    add("--end", required=True, choices=("lower", "upper"))
    draw = "from 0 (default: the first); after a profile or the sample method, any witness's number"
    add("--draw", type=int, metavar="J", help=draw)
    add("--out", required=True, type=Path, metavar="FILE.npz", help="a new model file")


def execute(arguments: argparse.Namespace) -> None:
    from topicbounds.core.spreadsheet import unescape

    result, item = tb.read_run(arguments.folder), unescape(arguments.item)
    statistic = arguments.statistic + ("" if arguments.topic is None else f"[{arguments.topic}]")
    by_likelihood = result.run.request.by_likelihood
    draw = result.draw_for(statistic, item, arguments.end, arguments.draw)
    result.witness(statistic, item, arguments.end, draw).save(arguments.out)
    values = result.by_draw(statistic, item)
    place = f"witness {draw}" if by_likelihood else f"the {arguments.end} end at draw {draw}"
    value = values["value" if by_likelihood else arguments.end][draw]
    print(f"Wrote {arguments.out}: {place}, where {statistic} {item} is {value:.8g}.")
    if not by_likelihood and len(values) > 1:
        print(f"The end in ranges.csv is the mean over {len(values)} draws, each with its witness.")
