"""What every plot shares: its look, the treatment of users' text, and saving."""

import io
import textwrap
import warnings
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from matplotlib import font_manager, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from topicbounds.core.errors import InputError, listing
from topicbounds.core.evidence import Evidence
from topicbounds.core.output import creating

WIDTH = 6.2  # inches: the text of a page
INK, MUTED, ZERO, BLUE, ORANGE = "#1b1f24", "#59636e", "#b3261e", "#2166ac", "#b35806"
GREY = "#9aa3ad"
OUTER_LABEL = "proved outer range"
# Leaving out the time of writing makes the same figure give the same bytes.
FORMATS: dict[str, dict[str, None]] = {
    "pdf": {"CreationDate": None},
    "svg": {"Date": None},
    "png": {},
}
_SAVING: Any = {"svg.hashsalt": "topicbounds", "svg.fonttype": "none", "pdf.fonttype": 42}
_EAST_ASIAN = (
    *("Noto Sans CJK JP", "Arial Unicode MS", "Hiragino Sans"),
    *("Microsoft YaHei", "Malgun Gothic"),
)
_LINE, _TITLE_LINE = 78, 66  # characters across a figure, of small text and of a title


def area_style(evidence: Evidence) -> dict[str, Any]:
    """Options for a filled range. Its tint is opaque, because SVG loses a hatch on a clear one."""
    strength = 0.16 if evidence.hatch else 0.4
    tint = tuple(1 - strength * (1 - part) for part in to_rgb(evidence.colour))
    look = {"facecolor": tint, "edgecolor": evidence.colour, "hatch": evidence.hatch}
    return look | {"label": evidence.legend}


class _Plot(Figure):
    def _repr_png_(self) -> bytes:
        """Notebooks show a plain Figure only once pyplot has been started."""
        return figure_bytes(self, "png", dpi=110)


def new_figure(height: float, panels: int = 1, columns: int = 1) -> tuple[Figure, list[Axes]]:
    figure, rows = _Plot(figsize=(WIDTH, height), layout="constrained"), -(-panels // columns)
    grid = figure.add_gridspec(rows, columns)
    made = [figure.add_subplot(grid[divmod(at, columns)]) for at in range(panels)]
    for axes in made:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=9)
    return figure, made


@cache
def literal() -> dict[str, Any]:
    """Options for text that comes from the user: no formulas, and fonts for more scripts."""
    installed = set(font_manager.get_font_names())
    fonts = ["DejaVu Sans", *(name for name in _EAST_ASIAN if name in installed), "sans-serif"]
    return {"parse_math": False, "usetex": False, "fontfamily": fonts}


def short(text: object, length: int = 28) -> str:
    """One printable line. The middle goes, since long names tend to differ at their ends."""
    line = "".join(each if each.isprintable() else " " for each in str(text))
    half = (length - 1) // 2
    return line if len(line) <= length else f"{line[:half]}…{line[-half:]}"


def folded(text: str, width: int) -> str:
    """On two lines at most."""
    return textwrap.fill(short(text, 3 * width), width, max_lines=2, placeholder=" …")


def annotate(figure: Figure, title: str, remarks: Iterable[str]) -> None:
    """A title, a legend of what is drawn, and the remarks that must travel with the picture."""
    lines = textwrap.fill(short(title, 2 * _TITLE_LINE), _TITLE_LINE)
    if lines:
        figure.suptitle(lines, x=0.01, ha="left", fontsize=11, **literal())
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    said = textwrap.fill(" ".join(remarks), _LINE)
    legend = figure.legend(
        entries.values(),
        entries,
        loc="outside lower left",
        ncols=2,
        frameon=False,
        fontsize=9,
        title=said,
        alignment="left",
    )
    legend.get_title().set(color=MUTED, fontsize=9, **literal())


def left_out(shown: int, count: int, what: str, where: str = "the table") -> list[str]:
    return [f"{shown} of {count:,} {what} are shown; {where} has them all."] * (shown < count)


def figure_bytes(figure: Figure, kind: str, dpi: int = 200) -> bytes:
    buffer, places = io.BytesIO(), [(axes, axes.get_position()) for axes in figure.axes]
    with rc_context(_SAVING), warnings.catch_warnings():
        # SVG leaves such letters to the viewer's fonts; PDF and PNG show a box, plain to see.
        warnings.filterwarnings("ignore", "Glyph .* missing from|.*does not support .* natively")
        figure.savefig(buffer, format=kind, dpi=dpi, metadata=FORMATS[kind])
    for axes, place in places:  # the layout starts from where the axes are, so it would drift
        laid_out = axes.get_in_layout()
        axes.set_position(place)
        axes.set_in_layout(laid_out)
    return buffer.getvalue()


def save_figure(figure: Figure, path: str | Path) -> None:
    """Write a PDF, SVG or PNG, by the name's ending, whole or not at all."""
    kind = Path(path).suffix.removeprefix(".").lower()
    if kind not in FORMATS:
        raise InputError(f"{path} must end in one of {listing(FORMATS)}.")
    with creating(Path(path), replace=True) as (partial,), partial.open("wb") as file:
        file.write(figure_bytes(figure, kind))
