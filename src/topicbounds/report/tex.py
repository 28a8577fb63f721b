"""Text and figures as LaTeX, in which users' text stays text."""

import re
import unicodedata

# pdfLaTeX stops at a letter that it has no font for, and the other engines drop it in silence.
HEADER = r"""% Needs \usepackage[T1]{fontenc} (pdfLaTeX only) and \usepackage{booktabs,tabularx}.
% \tbchar prints a letter where the font has it, and else its code point.
\providecommand{\tbchar}[2]{\ifdefined\Umathcode\iffontchar\font"#1 #2\else[U+#1]\fi
  \else\ifcsname u8:\detokenize{#2}\endcsname#2\else[U+#1]\fi\fi\allowbreak}
"""
_SYMBOLS = {
    **{each: "\\" + each for each in "#$%&_{}"},
    **{each: f"{{{each}}}" for each in "[]*"},  # or a row's \\ would take them as its option
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\ensuremath{\sim}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\textquotedbl{}",
    "`": r"\textasciigrave{}",
    "“": "``",
    "”": "''",
    "\N{DAGGER}": r"\ensuremath{^\dagger}",
    "\N{MULTIPLICATION SIGN}": r"\ensuremath{\times}",
}
_SPECIAL = re.compile(r"([-,'])(?=\1)|[^ !'()+-;=?-Za-zÀ-ÖØ-öø-ÿ]")  # the first are ligatures
_MINUS = re.compile(r"^(\{\[\})?-(?=\d)")  # as a hyphen it could be left at the end of a line
_FIGURE = r"-?[\d.]+(?:e[-+]\d+)?"
_PIECE = re.compile(r".{1,16}")  # a longer word may break between its pieces


def escape(text: str) -> str:
    words = map(_PIECE.findall, unicodedata.normalize("NFC", text).split())
    spelled = (r"\allowbreak{}".join(_SPECIAL.sub(_spelled, x) for x in word) for word in words)
    return " ".join(_MINUS.sub(r"\1$-$", word) for word in spelled)


def _spelled(match: re.Match[str]) -> str:
    letter = match[0]
    if match[1]:
        return letter + r"\kern0pt{}"
    if not letter.isprintable():
        return rf"{{[}}U+{ord(letter):04X}{{]}}\allowbreak{{}}"
    return _SYMBOLS.get(letter, rf"\tbchar{{{ord(letter):04X}}}{{{letter}}}")


def table(name: str, caption: str, columns: str, body: list[str], notes: str, gap: int) -> str:
    """A float, with ``gap`` points between its columns. One with no ``name`` continues the last."""
    listed = "Regressions" if name == "table" else name.capitalize()
    caption = rf"\caption[{listed}]{{{escape(caption)}}}"
    label = rf"\label{{tab:topicbounds-{name}}}"
    parts = [
        r"\begin{table}[htbp]",
        caption + label if name else r"\addtocounter{table}{-1}" + caption,
        rf"\smallskip\footnotesize\setlength{{\tabcolsep}}{{{gap}pt}}",
        rf"\begin{{tabularx}}{{\linewidth}}{{>{{\raggedright\arraybackslash}}X{columns}}}",
        r"\toprule",
        *body,
        r"\bottomrule",
        rf"\end{{tabularx}}\par\smallskip{{\sloppy {escape(notes)}\par}}",
        r"\end{table}",
    ]
    return "\n".join(parts) + "\n"


def line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def as_math(text: str) -> str:
    """A figure or an interval, with its brackets and any mark after it. Other text is escaped."""
    if not (match := re.fullmatch(rf"([(\[{{]?{_FIGURE}(?:, {_FIGURE})?[)\]}}]?)(\W?)", text)):
        return escape(text)
    figures = re.sub(r"[{}]", r"\\\g<0>", match[1])
    figures = re.sub(r"e([-+]\d+)", lambda power: rf"{{\times}}10^{{{int(power[1])}}}", figures)
    return f"${figures.replace(', ', ',$ $')}${escape(match[2])}"  # it may break at the comma
