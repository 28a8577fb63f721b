"""Figures 1 to 8: two simplex drawings, two word clouds and four bands."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from wordcloud import WordCloud

import topicbounds as tb

RED, BLUE = "#b3261e", "#2166ac"
TRANSPARENCY_CHANGE = pd.Timestamp("1993-10-15")
EXAMPLES = {1: [[0.85, 0.15], [0.2, 0.8]], 2: [[0.66, 0.12, 0.22], [0.12, 0.45, 0.43]]}
_CORNERS = {2: np.eye(2), 3: np.array([[0, 0], [1, 0], [0.5, np.sqrt(3) / 2]])}


def simplex(topics: list[list[float]]) -> Figure:
    """Documents that mix two topics, and every other place where those topics could be."""
    weights = np.linspace(0.2, 0.8, 9)
    model = tb.Factorization(np.column_stack([weights, 1 - weights]), topics)
    corners = _CORNERS[len(model.terms)]
    figure = Figure(figsize=(5.2, 4.6), layout="constrained")
    axes = figure.subplots()
    _draw_simplex(axes, corners)
    for topic, ends in enumerate(possible_topics(model)):
        label = None if topic else "all possible topics"
        axes.plot(*(ends @ corners).T, color=RED, lw=3, solid_capstyle="butt", label=label)
    axes.plot(*(model.topics @ corners).T, "o", color=BLUE, ms=11, label="one pair of topics")
    axes.plot(*(model.shares @ model.topics @ corners).T, "ko", ms=4, label="documents")
    axes.set_title(f"2 topics and {len(corners)} terms: the topics are not identified")
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return figure


def possible_topics(model: tb.Factorization) -> list[np.ndarray]:
    """The two ends of the segment on which each of two topics can lie."""
    segments = []
    for keyword in model.topics.argmax(axis=1):
        term = model.terms[keyword]
        result = tb.bounds(model, tb.WordProbability(term, words=[term]), workers=1)
        name = result.tidy().loc[0, "statistic"]
        ends = (result.witness(name, term, end).topics for end in ("lower", "upper"))
        segments.append(np.array([topics[topics[:, keyword].argmax()] for topics in ends]))
    return segments


def _draw_simplex(axes: Axes, corners: np.ndarray) -> None:
    outline = corners if len(corners) == 2 else corners[[0, 1, 2, 0]]
    axes.plot(*outline.T, ":", color="black", lw=1)
    for number, corner in enumerate(corners, start=1):
        place = corner + 0.14 * (corner - corners.mean(axis=0))
        axes.text(*place, f"term {number}", ha="center", va="center")
    axes.margins(0.12)
    axes.set_aspect("equal")
    axes.set_axis_off()


def word_cloud(corpus: tb.Corpus, section: int) -> Figure:
    frequencies = dict(zip(corpus.terms, corpus.counts.sum(axis=0).tolist(), strict=True))
    cloud = WordCloud(
        width=1200,
        height=700,
        background_color="white",
        colormap="Dark2",
        relative_scaling=1,
        max_font_size=130,
        random_state=0,
    ).generate_from_frequencies(frequencies)
    figure = Figure(figsize=(6.2, 3.9), layout="constrained")
    axes = figure.subplots()
    axes.imshow(cloud.to_array())
    axes.set_axis_off()
    axes.set_title(f"The {len(frequencies)} terms of FOMC{section}, sized by frequency")
    return figure


def band(result: tb.Bounds, posterior: tb.Bounds, title: str) -> Figure:
    """The range of each meeting's Herfindahl index, with the mean of ``posterior``'s draws."""
    figure = tb.plot_band(result, "herfindahl")
    axes = figure.axes[0]
    means = posterior.tidy().query("statistic == 'herfindahl'")
    dates = pd.to_datetime(means["item"])
    (line,) = axes.plot(dates, means["estimate"], color=RED, lw=1.6, label="posterior mean")
    change = axes.axvline(TRANSPARENCY_CHANGE, color=BLUE, label="October 1993")
    axes.legend(
        handles=[line, change],
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=2,
        frameon=False,
        fontsize=9,
    )
    figure.suptitle(title, x=0.01, ha="left", fontsize=11)
    return figure
