"""``coded(COLUMN)``: a concept that people have coded in some of the documents."""

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from topicbounds.core.arrays import Array
from topicbounds.core.errors import InputError
from topicbounds.core.metadata.columns import (
    cell,
    column,
    group_codes,
    no_answer_codes,
    no_answer_error,
    numbers,
    typed,
)
from topicbounds.core.metadata.parsing import MISSING_TEXT, as_text
from topicbounds.core.model import Factorization
from topicbounds.statistics.measure import TopicWords, spelled, stored
from topicbounds.statistics.per_document import DocumentMeasure, DocumentStatistic

MOST_LABELS = 100
_ANSWERS = {
    **dict.fromkeys(("yes", "y", "true", "t", "ja", "oui", "si", "sí", "sim", "1", "1.0"), 1.0),
    **dict.fromkeys(("no", "n", "false", "f", "nein", "non", "não", "0", "0.0"), 0.0),
}


class Predictor(Factorization):
    """A model as an audit binds it, in which the nearest topic stands in for a coded concept."""


@stored("coded")
class CodedMeasure(DocumentMeasure):
    """The codes themselves, or else the share of the topic ``nearest``."""

    columns: tuple[str, ...]  # of the metadata, with that of the codes first
    codes: Array  # NaN where a document is not coded
    chances: Array | None  # of being coded
    predictions: tuple[Array, ...]  # the user's own: a number or a label's number, NaN if lacking
    are_labels: tuple[bool, ...]
    nearest: int | None

    @property
    def predicted(self) -> dict[str, Array]:
        return dict(zip(self.columns[1:], self.predictions, strict=False))

    def words(self, topic_words: TopicWords) -> str:
        return f"coded {self.columns[0]}"

    def values(self, shares: Array, topics: Array) -> Array:
        return (self.codes if self.nearest is None else shares[:, self.nearest]).copy()

    def pullback(self, shares: Array, topics: Array, weights: Array) -> Array:
        return np.outer(weights, np.arange(len(topics)) == self.nearest)


@spelled("coded")
class Coded(DocumentStatistic):
    """``coded(health, llm, chance=p)``: the codes, any predictions, and unequal chances.

    An audit estimates the regression as if all were coded. Elsewhere it uses the coded alone.
    """

    def __init__(self, codes: str, *predictions: str, chance: str | None = None) -> None:
        self.predictions, self.chance = predictions, chance
        self.columns = (codes, *predictions, *[chance] * (chance is not None))
        if not all(isinstance(each, str) for each in self.columns):
            raise InputError("coded() takes names of columns, as in coded(health, llm, chance=p).")
        if len(set(self.columns)) < len(self.columns):
            raise InputError(f"coded({codes}) names a column twice. Name each once.")

    def measure(self, model: Factorization) -> DocumentMeasure:
        own = [column(model.metadata, str(x)).set_axis([*model.documents]) for x in self.columns]
        codes, others = as_codes(own[0]), map(_as_prediction, own[1 : 1 + len(self.predictions)])
        predictions, are_labels = [*zip(*others, strict=True)] or [(), ()]
        return CodedMeasure(
            name=f"coded({own[0].name})",
            items=model.documents,
            description=f"Each document's code in {own[0].name}",
            columns=tuple(str(each.name) for each in own),
            codes=codes,
            chances=None if self.chance is None else _as_chances(own[-1], codes),
            predictions=predictions,
            are_labels=are_labels,
            nearest=_nearest(codes, model.shares) if isinstance(model, Predictor) else None,
        )


def as_codes(values: pd.Series) -> Array:
    """Numbers, with 1 for yes and 0 for no, and NaN for a blank."""
    if not is_numeric_dtype(values):
        text = values.map(as_text).astype(str)
        values = text.mask(text.isin(MISSING_TEXT) | values.isna())
        answers = text.str.casefold().str.rstrip(".! ").map(_ANSWERS)
        words = values.notna() & pd.to_numeric(values, errors="coerce").isna()
        if words.any():
            if (odd := values.notna() & answers.isna()).any():
                raise InputError(
                    f"{cell(values[odd & words if (odd & words).any() else odd])}, but codes are "
                    "all numbers, or all yes and no. Correct the cell. For several categories, "
                    "make a column of yes and no for each."
                )
            values = answers.rename(values.name)
    values = numbers(values)
    if np.isinf(values).any():
        raise InputError(f"{cell(values[np.isinf(values)])}. Correct the cell.")
    if far := no_answer_codes(values):
        raise no_answer_error(values, far, ". If it is a true code, rescale the column.")
    return values.to_numpy(np.float64, copy=True)


def _as_prediction(values: pd.Series) -> tuple[Array, bool]:
    if is_numeric_dtype(values := typed(values)):
        return values.where(np.isfinite(values)).to_numpy(np.float64), False
    levels, names = group_codes(values.map(lambda x: as_text(x).casefold() or None))
    if len(names) > MOST_LABELS:
        raise InputError(
            f"The predictions in {values.name!r} have {len(names):,} different labels. Give "
            f"numbers, or at most {MOST_LABELS} labels."
        )
    return np.where(levels < 0, np.nan, levels), True


def _as_chances(values: pd.Series, codes: Array) -> Array:
    chances = numbers(values)
    if (bad := ~chances.between(0, 1) & (chances.notna() | np.isfinite(codes))).any():
        raise InputError(
            f"{cell(chances[bad])}. Give each coded document's chance of being drawn, from 0 to 1."
        )
    return chances.to_numpy(np.float64)


def _nearest(codes: Array, shares: Array) -> int:
    """The topic whose share has the highest correlation with the codes."""
    if not (coded := np.isfinite(codes)).any():
        return 0
    centred = shares[coded] - shares[coded].mean(axis=0)
    return int(np.argmax(codes[coded] @ centred / (np.linalg.norm(centred, axis=0) + 1e-12)))
