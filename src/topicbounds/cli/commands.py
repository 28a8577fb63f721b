"""Each command's flags. It imports no numerical library, which keeps --help quick."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeAlias

from topicbounds import __version__
from topicbounds.cli import flags

_Declaration: TypeAlias = Callable[[argparse.ArgumentParser], None]
COMMANDS: dict[str, tuple[str, str, _Declaration]] = {}


def _command(module: str, summary: str) -> Callable[[_Declaration], None]:
    """Declare the flags of a command, which the function of the same name in ``module`` runs."""
    return lambda declare: COMMANDS.update({declare.__name__: (module, summary, declare)})


def parse(words: Sequence[str]) -> argparse.Namespace:
    """Its ``execute`` is the address of the function that runs the chosen command."""
    parser = argparse.ArgumentParser(
        prog="topicbounds",
        description="Does a regression on a topic model's output hold? Start with audit.",
        epilog="The commands from run onwards are the papers' own methods; an audit needs none.",
    )
    parser.add_argument("--version", action="version", version=f"topicbounds {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (module, summary, declare) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.set_defaults(execute=f"topicbounds.cli.{module}:{name}")
        declare(command)
    return parser.parse_args(words or ["--help"])


@_command("audit", "does my result hold? correct, refit, and give one interval and a verdict")
def audit(parser: argparse.ArgumentParser) -> None:
    flags.add_running_options(parser)
    flags.add_question_options(parser, statistics=False)
    parser.set_defaults(seed=None)  # that of any earlier refits, so that they serve again
    add = parser.add_argument_group("further questions").add_argument
    add("--contrast", action="append", metavar="SUM", help='of coefficients, such as "x + x:z"')
    add("--predict", metavar="COLUMN[,COLUMN]", help="give the outcome along these regressors")
    add = parser.add_argument_group("the refits").add_argument
    add("--topics", type=int, metavar="K", help="their number (default: the model's, or chosen)")
    add("--add-fit", action="append", metavar="FILE", help="a further fit of yours; repeatable")
    add("--refits", type=int, metavar="N", help="independent fits (default: 24 to 96)")
    nearby = "other numbers of topics to try (default: a fifth fewer and a fifth more)"
    add("--nearby", type=_sizes, metavar="K,K|none", help=nearby)
    add("--sample", type=int, metavar="N", help="fit the topics to N documents; estimate on all")
    add("--no-exact", action="store_true", help="skip the identified set")
    add("--lengths", metavar="COLUMN", help="of the documents, for a --model that has no counts")
    flags.add_input_options(parser)


@_command("demo", "run a worked example on the State of the Union addresses")
def demo(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, default=Path("demo"), metavar="DIR", help="(default: demo)")
    add("--workers", type=int, metavar="N", help="threads (default: every core)")
    add("--quiet", action="store_true", help="show no progress")


@_command("count", "turn texts into a count table")
def count(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", metavar="TEXTS", help="a table with a column of texts, or a folder of texts")
    add("--out", required=True, type=Path, metavar="COUNTS.csv", help="the count table to write")
    add("--long", action="store_true", help="write a row for each document and term")
    flags.add_table_options(add)
    add("--vocabulary", metavar="FILE", help="count only these terms, one a line")
    flags.add_text_options(parser)


@_command("models", "fit the topics once, and keep the fits for any number of questions")
def fit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--where", metavar="FILTER", help='only these documents: "year < 2001"')
    parser.epilog = (
        "By default this saves an audit's refits and their consensus. With --fits 1, a stated "
        "prior or another option of a sampler, it saves that sampler's fits and the best of them."
    )
    flags.add_running_options(parser)
    flags.add_fit_options(parser)
    flags.add_input_options(parser, model=False)


@_command("models", "list and label a model's topics")
def topics(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="DIR|MODEL", help="a model, or a fit's or run's folder")
    add("--label", action="append", metavar="NUMBER=LABEL", help="save a label; may be repeated")
    add("--words", type=int, metavar="N", help="of each kind (default: as many as fit a line)")
    add("--show", metavar="COLUMN", help="the metadata to show for top documents, in place of ids")
    add("--drop-dead", type=Path, metavar="DIR", help="save the model there without dead topics")
    add("--shares", metavar="FILE", help="shares for a table of topics, or MALLET's doc-topics")
    add("--vocabulary", metavar="FILE", help="the terms, one a line")
    add("--metadata", metavar="FILE", action="append", help="a table with a row for each document")
    add = parser.add_argument_group("documents to code by hand").add_argument
    add("--to-code", type=int, metavar="N", help="draw so many at random")
    add("--out", type=Path, metavar="FILE.csv", help="for them; if it exists, they are added to it")
    add("--texts", type=Path, metavar="FILE", help="where the texts are, if they are not found")


@_command("models", "find the shares of new documents under a model's topics")
def score(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", required=True, type=Path, metavar="DIR", help="the folder to write")
    add("--where", metavar="FILTER", help='score only these documents, such as "year >= 2001"')
    add("--alpha", type=float, metavar="A", help="the shares' prior (default: the model's own)")
    flags.add_input_options(parser)


@_command("folders", "write a result's HTML page, tables and figures")
def report(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="a finished run or audit")
    label = "what to call a column, a term of a formula or a topic's number; may be repeated"
    add("--label", action="append", metavar="NAME=LABEL", help=label)
    excerpts = "quote the typical documents of an audit's topics (default: from the file counted)"
    add("--excerpts", nargs="?", const=True, default=False, metavar="TEXTS", help=excerpts)
    default = "ids that are dates, a column such as date or year, or else the documents' order"
    add("--time", metavar="COLUMN", help=f"along which to draw the band (default: {default})")
    profile = "a finished profile of the same documents and question, to show on the same page"
    add("--profile", type=Path, metavar="DIR", help=profile)
    group = parser.add_argument_group("a table with the column of --time")
    flags.add_table_options(group.add_argument)


@_command("folders", "recompute a result from what its folder stores")
def verify(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a finished run or audit")


@_command("folders", "copy a result for publication, without private columns or, if you wish, ids")
def publish(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="a finished audit, run or sweep")
    add("--out", required=True, type=Path, metavar="NEW", help="the folder to write")
    add("--number-ids", action="store_true", help="replace the documents' ids by numbers")


@_command("run", "find the identified set of a statistic or regression coefficient")
def run(parser: argparse.ArgumentParser) -> None:
    flags.add_running_options(parser)
    flags.add_question_options(parser)
    flags.add_fit_options(parser)
    add = parser.add_argument_group("the method").add_argument
    algorithms = "the paper's Algorithm 1 (default) or 2"
    add("--method", choices=("posterior", "sample"), default="posterior", help=algorithms)
    add("--search", choices=("direct", "restarts", "walk"), help="(default: direct)")
    add("--starts", choices=("random", "posterior"), help="of the sample method (default: random)")
    add("--prior", action="store_true", help="add the range under the prior alone")
    add("--tighten", action="store_true", help="narrow every outer range, not only open signs")
    flags.add_restart_options(parser, "120")
    flags.add_restriction_options(parser)
    flags.add_input_options(parser)


@_command("folders", "write the model that attains one end of a range")
def witness(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="a finished run")
    add("--statistic", required=True, metavar="S", help="as in ranges.csv, such as coefficient")
    add("--item", required=True, metavar="I", help="as in ranges.csv, such as a regressor")
    add("--topic", type=int, metavar="K", help="as in ranges.csv, after shares ~ x")
    add("--end", required=True, choices=("lower", "upper"))
    draw = "from 0 (default: the first); after a profile or the sample method, any witness's number"
    add("--draw", type=int, metavar="J", help=draw)
    add("--out", required=True, type=Path, metavar="FILE.npz", help="a new model file")


@_command("run", "trace the best likelihood against the value of a statistic")
def profile(parser: argparse.ArgumentParser) -> None:
    loss = "the log-likelihood that a fit in the range may lose (default: 10)"
    parser.add_argument("--loss", type=float, default=10.0, metavar="NATS", help=loss)
    flags.add_running_options(parser)
    flags.add_question_options(parser)
    flags.add_restart_options(parser, "8, or only your --model")
    flags.add_fit_options(parser)
    flags.add_input_options(parser)


@_command("comparisons", "compare ranges across numbers of topics and priors")
def sweep(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("settings: every combination is run").add_argument
    add("--topics", type=flags.listed(int), required=True, metavar="K,K", help="numbers of topics")
    flags.add_prior_options(add, "40 for each setting", several=True)
    flags.add_running_options(parser)
    flags.add_question_options(parser)
    flags.add_input_options(parser, model=False)


@_command("models", "fit topics with the Anchor-Bayes estimator")
def anchors(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With --model and its counts, only that fit's separability is reported."
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="folder to write")
    add = parser.add_argument_group("fit").add_argument
    add("--topics", type=int, metavar="K", help="how many (default: one for each of --anchors)")
    add("--anchors", nargs="+", metavar="TERM", help="your anchors for the first topics, or all")
    add("--method", choices=("low-rank", "gram"), help="(default: low-rank, refined by EM)")
    add("--recovery", choices=("l2", "kl"), help="kl needs --method gram (default: l2)")
    add("--floor", type=int, metavar="N", help="least documents for an anchor (default: by data)")
    add("--steps", type=int, metavar="N", help="EM steps (default: by data; none for gram)")
    add("--alpha", type=float, metavar="A", help="the prior on shares (default: 0.1)")
    add("--seed", type=int, metavar="S", help="(default: 0)")
    add = parser.add_argument_group("after the fit").add_argument
    summary = "check the anchor assumption against N simulated corpora (default: 99)"
    add("--check", type=int, nargs="?", const=99, metavar="N", help=summary)
    add("--workers", type=int, metavar="N", help="threads for the check (default: all cores)")
    add("--new", metavar="FILE", help="also give shares for these documents, read like INPUT")
    flags.add_input_options(parser)


@_command("comparisons", "compare the range without anchors, with them, and the Anchor-Bayes point")
def anchored(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the topic model").add_argument
    add("--topics", type=int, required=True, metavar="K", help="the number of topics")
    own = "your own, for some topics or all"
    add("--anchors", type=flags.words_in, metavar="WORD,WORD", help=own)
    share = "the share of an anchor that its topic must hold (default: 0.9)"
    add("--dominance", type=float, default=0.9, metavar="S", help=share)
    flags.add_prior_options(add, "40")
    parser.set_defaults(draws=40)
    flags.add_running_options(parser)
    flags.add_question_options(parser)
    flags.add_input_options(parser, model=False)


def _sizes(text: str) -> list[int]:
    try:
        return [] if text == "none" else [int(each) for each in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError("write numbers, such as 15,25, or none") from None
