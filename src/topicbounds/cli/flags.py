"""Each command's flags. It imports no numerical library, which keeps --help quick."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

from topicbounds import __version__
from topicbounds.core.errors import InputError

_FLAG: dict[str, Any] = {"action": "store_const", "const": True}
_NUMBER: dict[str, Any] = {"type": int, "metavar": "N"}
_FILE: dict[str, Any] = {"metavar": "FILE"}
_REPEATED: dict[str, Any] = {"action": "append", "metavar": "COLUMN"}
# Every default is None, so that an option that was given can be told from one that was not.
ROW_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "text": ("the column that holds the texts", {"metavar": "COLUMN"}),
    "select": ("use only the rows with this value", {**_REPEATED, "metavar": "COLUMN=VALUE"}),
    "merge": ("add up rows that agree in this column", _REPEATED),
    "split": ("make a document of each piece", {"choices": ("paragraphs", "lines")}),
    "settings": ("count as in an earlier .settings.json", _FILE),
}
PREPARATION_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "language": ("of the stemmer and stop words, or none (default: english)", {"metavar": "L"}),
    "tokenized": ("the texts are finished tokens separated by spaces", _FLAG),
    "keep_markup": ("count links, HTML, copyright notices and texts such as [deleted]", _FLAG),
    "stop_words": ("your own stop words in place of ours, or none", _FILE),
    "no_stem": ("keep words whole", _FLAG),
    "keep_numbers": ("keep words with digits", _FLAG),
    "min_length": ("drop shorter words (default: 2)", _NUMBER),
    "bigrams": ("join the N most frequent pairs", _NUMBER),
    "trigrams": ("join the N most frequent triples", _NUMBER),
    "exclude": ("stems or phrases to drop", _FILE),
    "min_count": ("drop terms with fewer tokens", _NUMBER),
    "min_documents": ("drop terms in fewer documents", _NUMBER),
    "max_share": ("drop terms in a larger share of documents", {"type": float, "metavar": "S"}),
    "max_terms": ("keep the N top-ranked terms", _NUMBER),
    "rank_by": ("(default: frequency)", {"choices": ("frequency", "documents", "tf-idf")}),
}
TEXT_OPTIONS = ROW_OPTIONS | PREPARATION_OPTIONS
ONLY_FOR = {
    "variational": ("tolerance", "max_iterations", "online_steps", "batch_size"),
    "gibbs": ("burn_in", "thin"),
}
FIT_OPTIONS = ("alpha", "eta", "sampler", "fits", "start", *chain(*ONLY_FOR.values()))
DRAWING = (*FIT_OPTIONS, "draws")
RESTART_OPTIONS = ("restarts", "epsilon", "delta", "no_extrapolation", "restart_iterations")
REGRESSION_OPTIONS = ("errors", "time", "unit", "aggregate", "weights", "where")
_Declaration: TypeAlias = Callable[[argparse.ArgumentParser], None]
COMMANDS: dict[str, tuple[str, str, _Declaration]] = {}


def add_input_options(parser: argparse.ArgumentParser, *, model: bool = True) -> None:
    parser.add_argument(
        "input", nargs="?", metavar="INPUT", help="counts, a table of texts, or a folder of texts"
    )
    add = parser.add_argument_group("input").add_argument
    if model:
        add("--model", **_FILE, help="a folder of fits, .npz, MALLET state, stm .rds or table")
        add("--shares", **_FILE, help="shares for a table of topics, or MALLET's doc-topics file")
    add("--vocabulary", **_FILE, help="the terms, one a line")
    add_table_options(add)
    add("--format", help="wide, long, matrix-market, uci, ldac or numpy (default: by content)")
    add("--transpose", action="store_true", help="the documents are in the columns")
    add_text_options(parser)


def add_table_options(add: Callable[..., object]) -> None:
    tables = "a table with a row for each document, or for each group of them; may be repeated"
    add("--metadata", **_FILE, action="append", help=tables)
    add("--id", metavar="COLUMN", help="the column of document ids (default: the first)")
    add("--join", **_REPEATED, help="join the last --metadata on this column, many rows to one")
    add("--encoding", metavar="NAME", help="of text files that are not Unicode, such as gbk")


def add_text_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("texts")
    for name, (summary, settings) in TEXT_OPTIONS.items():
        group.add_argument(flag(name), help=summary, **settings)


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


def add_fit_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the topic model").add_argument
    add("--topics", type=int, metavar="K", help="the number of topics")
    add_prior_options(add, "200; with --model, none")
    default = "(default: gibbs, or variational for a stated alpha)"
    add("--sampler", choices=tuple(ONLY_FOR), help=default)
    add("--tolerance", type=float, metavar="T", help="relative change of the bound (default: 1e-7)")
    add("--max-iterations", type=int, metavar="N", help="of a variational fit")
    add("--online-steps", type=int, metavar="N", help="take Hoffman's online steps instead")
    add("--batch-size", type=int, metavar="N", help="documents an online step (default: all)")
    default = "(default: anchors, or random for a stated alpha)"
    add("--start", metavar="anchors|random|FILE", help=f"the first topics {default}")
    add("--burn-in", type=int, metavar="N", help="Gibbs sweeps to discard")
    add("--thin", type=int, metavar="N", help="Gibbs sweeps between draws")


def add_prior_options(add: Callable[..., object], draws: str, several: bool = False) -> None:
    """With ``several``, each prior is a list."""
    kind, more = (listed(prior), ",...") if several else (prior, "")
    eta = "the topics' prior (default: learn, or 0.1 beside a stated alpha)"
    fits = "Gibbs chains (default: 4), or for a stated alpha variational fits (8)"
    add("--alpha", type=kind, metavar=f"A|learn{more}", help="the shares' prior (default: learn)")
    add("--eta", type=kind, metavar=f"E|learn{more}", help=eta)
    add("--draws", type=int, metavar="J", help=f"posterior draws (default: {draws})")
    add("--fits", type=int, metavar="N", help=fits)


def add_restart_options(parser: argparse.ArgumentParser, default: str) -> None:
    add = parser.add_argument_group("restarts").add_argument
    add("--restarts", type=int, metavar="M", help=f"how many (default: {default})")
    add("--epsilon", type=float, help="the share of further restarts that may fall outside")
    add("--delta", type=float, help="the chance that more do (both 0.0588: 120 restarts)")
    add("--no-extrapolation", action="store_const", const=True, help="use the paper's updates")
    add("--restart-iterations", type=int, metavar="N", help="the most that a restart may take")


def add_running_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("running").add_argument
    add("--out", required=True, type=Path, metavar="DIR", help="the folder; a repeat continues it")
    add("--seed", type=int, default=0, metavar="S", help="(default: 0)")
    add("--workers", type=int, metavar="N", help="threads (default: every core); same results")
    add("--scheduler", metavar="ADDRESS", help="run on a Dask scheduler that you trust")
    add("--quiet", action="store_true", help="show no progress")


def given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The options that were set, so that the library's defaults stand for the others."""
    values = {name: getattr(arguments, name, None) for name in names}
    return {name: value for name, value in values.items() if value is not None}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def listed(kind: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    def numbers_with_commas(text: str) -> list[Any]:  # argparse quotes this name in its error
        return [kind(word) for word in words_in(text)]

    return numbers_with_commas


def prior(text: str) -> float | str:
    try:
        return text if text == "learn" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"give a number or 'learn', not {text!r}") from None


def words_in(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def table_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        "metadata": arguments.metadata,
        "id_column": arguments.id,
        "join": arguments.join or (),
        "encoding": arguments.encoding,
    }


def refuse(names: list[str], arguments: argparse.Namespace, subject: str) -> None:
    for name in names:
        if getattr(arguments, name) not in (None, False):
            raise InputError(f"{flag(name)} does not apply to {subject}. Leave it out.")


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
    add_running_options(parser)
    add_question_options(parser, statistics=False)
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
    add_input_options(parser)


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
    add_table_options(add)
    add("--vocabulary", metavar="FILE", help="count only these terms, one a line")
    add_text_options(parser)


@_command("models", "fit the topics once, and keep the fits for any number of questions")
def fit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--where", metavar="FILTER", help='only these documents: "year < 2001"')
    parser.epilog = (
        "By default this saves an audit's refits and their consensus. With --fits 1, a stated "
        "prior or another option of a sampler, it saves that sampler's fits and the best of them."
    )
    add_running_options(parser)
    add_fit_options(parser)
    add_input_options(parser, model=False)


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
    add_input_options(parser)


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
    add_table_options(group.add_argument)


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
    add_running_options(parser)
    add_question_options(parser)
    add_fit_options(parser)
    add = parser.add_argument_group("the method").add_argument
    algorithms = "the paper's Algorithm 1 (default) or 2"
    add("--method", choices=("posterior", "sample"), default="posterior", help=algorithms)
    add("--search", choices=("direct", "restarts", "walk"), help="(default: direct)")
    add("--starts", choices=("random", "posterior"), help="of the sample method (default: random)")
    add("--prior", action="store_true", help="add the range under the prior alone")
    add("--tighten", action="store_true", help="narrow every outer range, not only open signs")
    add_restart_options(parser, "120")
    add_restriction_options(parser)
    add_input_options(parser)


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
    add_running_options(parser)
    add_question_options(parser)
    add_restart_options(parser, "8, or only your --model")
    add_fit_options(parser)
    add_input_options(parser)


@_command("run", "compare ranges across numbers of topics and priors")
def sweep(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("settings: every combination is run").add_argument
    add("--topics", type=listed(int), required=True, metavar="K,K", help="numbers of topics")
    add_prior_options(add, "40 for each setting", several=True)
    add_running_options(parser)
    add_question_options(parser)
    add_input_options(parser, model=False)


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
    add_input_options(parser)


@_command("run", "compare the range without anchors, with them, and the Anchor-Bayes point")
def anchored(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the topic model").add_argument
    add("--topics", type=int, required=True, metavar="K", help="the number of topics")
    own = "your own, for some topics or all"
    add("--anchors", type=words_in, metavar="WORD,WORD", help=own)
    share = "the share of an anchor that its topic must hold (default: 0.9)"
    add("--dominance", type=float, default=0.9, metavar="S", help=share)
    add_prior_options(add, "40")
    parser.set_defaults(draws=40)
    add_running_options(parser)
    add_question_options(parser)
    add_input_options(parser, model=False)


def _sizes(text: str) -> list[int]:
    try:
        return [] if text == "none" else [int(each) for each in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError("write numbers, such as 15,25, or none") from None
