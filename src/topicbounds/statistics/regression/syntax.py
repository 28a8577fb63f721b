"""Reading a formula: its three parts, its size, and what other programs spell differently."""

import re
from math import comb
from typing import Any

import regex
from formulaic import Formula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos import tokenize
from formulaic.parser.types import ASTNode, Factor, Term, Token

from topicbounds.core.errors import InputError
from topicbounds.core.metadata.columns import backticked
from topicbounds.core.metadata.expressions import masked, refuse_other_habits
from topicbounds.statistics.language import quote_keywords
from topicbounds.statistics.measure import spellings

INTERCEPT = Term([Factor("1", eval_method="literal")])
MOST_TERMS = 2_000
MOST_PRODUCTS = 200_000  # formulaic forms all a**n products of a power, and then drops the repeats

# Functions of R, fixest, stm and Stata: how to write them here, and a second argument's default.
_OTHER_FUNCTIONS = {
    **dict.fromkeys(("factor", "as.factor", "ordered", "as.character"), ("C({})", "")),
    **dict.fromkeys(("as.numeric", "as.integer"), ("{}", "")),
    "relevel": ("C({}, contr.treatment(base={}))", "LEVEL"),
    "ifelse": ("np.where({}, {}, {})", "1"),
    "ln": ("log({})", ""),
    "log1p": ("log(1 + {})", ""),
    "sqrt": ("np.sqrt({})", ""),
    "asinh": ("np.arcsinh({})", ""),
    "s": ("bs({}, df={})", "10"),
    "ns": ("cr({}, df={}, constraints='center')", "4"),
    "l": ("lag({}, {})", "1"),
    **dict.fromkeys(("f", "lead"), ("lag({}, -{})", "1")),
    "d": ("diff({}, {})", "1"),
    "std": ("scale({})", ""),
}
_BRACKETS = r"(?P<brackets>[(\[](?:[^()\[\]]++|(?&brackets))*+[)\]])"
_CALL = regex.compile(rf"(?<![\w.])([\w.]++)(?={_BRACKETS})")
_ARGUMENT = regex.compile(rf"\s*(?:\w+\s*=(?!=)\s*)?((?:[^,()\[\]]|{_BRACKETS})++)")
_EXAMPLE = 'Write it like "herfindahl ~ x + z | firm", with awkward column names in backticks.'


def split(text: str) -> tuple[Term, list[Term], list[Term]]:
    """The outcome, the regressors as written, and the fixed effects."""
    if not isinstance(text, str):
        raise InputError(f"A formula is text, not {type(text).__name__}. {_EXAMPLE}")
    refuse_other_habits(text)
    _refuse_other_syntax(text)
    _refuse_other_functions(text)
    try:
        source = quote_keywords(text, within="(?:share|coded)")
        _refuse_powers(source)
        _require_few_terms(source)
        formula = Formula(source, _ordering="none")
    except (FormulaicError, SyntaxError, StopIteration) as error:
        cause = str(getattr(error, "msg", error)).partition("\n")[0].rstrip(".")
        raise InputError(f"Cannot read the formula {text!r}: {cause}. {_EXAMPLE}") from None
    outcome, right = getattr(formula, "lhs", ()), getattr(formula, "rhs", ())
    parts = right if isinstance(right, tuple) else (right, [])
    if isinstance(outcome, tuple) or len(outcome) != 1 or len(parts) != 2:
        raise InputError(
            f"The formula {text!r} needs one outcome, a ~ and at most one |. {_EXAMPLE} A sum is "
            "written I(share(0) + share(1))."
        )
    return outcome[0], list(parts[0]), [term for term in parts[1] if term != INTERCEPT]


def for_stata_prefix(word: str) -> str | None:
    """Our spelling of i.year, ib2001.year, c.x, L2.x, F.x or D.x."""
    if (found := re.fullmatch(r"(?i)(ib|[iclfd])(\d?|(?<=[blf])\d+)\.(.+)", word)) is None:
        return None
    prefix, number, name = found[1].lower(), found[2], backticked(found[3])
    return {
        "i": f"I({name} == {number})" if number else f"C({name})",
        "ib": f"C({name}, contr.treatment(base={number or 'LEVEL'}))",
        "c": name,
        "l": f"lag({name}, {number})" if number else f"lag({name})",
        "f": f"lag({name}, -{number or 1})",
        "d": "diff(" * int(number or 1) + name + ")" * int(number or 1),
    }[prefix]


def _refuse_other_syntax(text: str) -> None:
    def find(pattern: str) -> list[str]:
        found = re.search(pattern, masked(text))
        return [text[slice(*found.span(at))] for at in range(len(found.regs))] if found else []

    if stm := find(r"^\s*(?:c\([\d\s,:]*\)|[\d\s:]*|prevalence\s*=)\s*~\s*(.+)"):
        raise InputError(
            f"The formula needs one outcome. Write shares ~ {stm[1]} to get every topic. "
            "Topics are numbered from 0 here, so stm's first is share(0)."
        )
    if stata := find(
        r"^\s*(?:a?reg|regress|xtreg|reghdfe)\s+(\S+)\s+([^~,\[]+?)(?=\sif\s|[,\[]|$)"
    ):
        raise InputError(
            f"This is a Stata command. Write {stata[1]} ~ {' + '.join(stata[2].split())}, "
            "with fixed effects after a |, and give its options apart.",
            see="--errors, --weights and --where",
        )
    if random := find(r"\s*(?:\+|(?<=~))\s*\([^()|]*\|+\s*([\w.]+)\s*\)"):
        rest = text.replace(random[0], "").replace("~ +", "~") + (
            " + " if masked(text).count("|") > 1 else " | "
        )
        raise InputError(
            f"There are no random effects. Write {rest}{random[1]} to get fixed effects, or "
            f"leave the term out and state the errors as cluster({random[1]}).",
            see="--errors",
        )
    if product := find(r"[\w.]+(?:##?[\w.]+)+"):
        factors = [for_stata_prefix(x) or f"C({x})" for x in re.split("#+", product[0])]
        full = "##" in product[0]
        ours = (" * " if full else ":").join(factors)
        if len(set(factors)) == 1:  # x:x would be just x
            powers = (f"I({factors[0]}**{power})" for power in range(2, len(factors) + 1))
            ours = " + ".join([factors[0], *powers][0 if full else -1 :])
        raise InputError(f"This is Stata's spelling. Write {ours} for {product[0]}.")


def _refuse_other_functions(text: str) -> None:
    for call in _CALL.finditer(mask := masked(text)):
        if call[1] not in spellings() and call[1].lower() in _OTHER_FUNCTIONS:
            form, default = _OTHER_FUNCTIONS[call[1].lower()]
            start, end = call.end(), call.end("brackets")
            given = [text[slice(*x.span(1))] for x in _ARGUMENT.finditer(mask, start + 1, end - 1)]
            first = re.sub(r"^(?:as\.)?factor\((.*)\)$", r"\1", given[0] if given else "x")
            ours = form.format(first, *given[1:], default, "0")
            ours = re.sub(r"^((?:lag|diff)\(.*), 1\)$", r"\1)", ours)
            old = text[call.start() : end]
            raise InputError(f"Formulas have no function {call[1]!r}. Write {ours} for {old}.")


def _refuse_powers(text: str) -> None:
    """formulaic reads x^2 as x, without a word. In fixest, a^b combines fixed effects."""
    tokens = [backticked(x.token) if x.kind is Token.Kind.NAME else x.token for x in tokenize(text)]
    for base, sign, power in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if sign in ("^", "**") and base != ")":
            old = f"{base}{sign}{power}"
            ours = f"I({base}**{power})" if power[0].isdecimal() else f"{base}:{power}"
            raise InputError(f"In a formula, {sign} is not a power. Write {ours} for {old}.")


def _require_few_terms(text: str) -> None:
    """Count the terms from the syntax tree, since expanding them can take hours."""
    nodes: list[Any] = [DefaultFormulaParser().get_ast(text)]
    for node in nodes:  # this list grows, with every node after its parent
        nodes += node.args if isinstance(node, ASTNode) else []
    counts: dict[int, float] = {}
    for node in reversed(nodes):
        counts[id(node)] = _count(node, counts) if isinstance(node, ASTNode) else 1
        if counts[id(node)] > MOST_TERMS:
            raise InputError(
                f"The formula {text!r} expands to too many terms; the limit is {MOST_TERMS:,}. "
                "Write out the interactions that you need."
            )


def _count(node: ASTNode, counts: dict[int, float]) -> float:
    """At least as many as the terms that a node makes."""
    sizes, symbol = [counts[id(each)] for each in node.args], node.operator.symbol
    if symbol == ":":
        return sizes[0] * sizes[1]
    if symbol == "*":
        return sizes[0] * sizes[1] + sum(sizes)
    if symbol in ("**", "^") and (written := str(list(node.args)[1])).isdecimal():
        size, power = int(sizes[0]), int(written)
        if power > MOST_TERMS or size**power > MOST_PRODUCTS:
            return float("inf")
        return sum(comb(size, order) for order in range(1, power + 1))
    return sum(sizes)
