"""The groups of flags that several commands share. It imports no numerical library."""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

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
