"""The columns that say what each row of a run is."""

import numpy as np
import pandas as pd

from topicbounds.store.stored_run import StoredRun

OPTIMISED = ("direct", "exact")  # only these ranges come near enough to the truth for inference
FLAGS = ["signed", "focus", "invariant", "per_document"]


def describe_rows(run: StoredRun) -> pd.DataFrame:
    """``statistic``, ``item``, ``search`` and ``derivatives``, and ``FLAGS`` for our own use."""
    parts = []
    for measure, found in zip(run.measures, run.result["found"], strict=True):
        numbers = np.arange(len(measure.items))
        focus, invariant = np.isin(numbers, measure.focus), np.isin(numbers, measure.invariant)
        search = np.select(
            [invariant, focus], [found.get("invariant", ""), found["focus"]], found["other"]
        )
        columns = {
            "statistic": measure.name,
            "item": measure.items,
            "search": search,
            "derivatives": np.where(search == "direct", found["derivatives"], ""),
            "signed": measure.signed,
            "focus": focus,
            "invariant": invariant,
            "per_document": measure.per_document,
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


def headline(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows that a reader came for: those in focus, and documents only if there are few."""
    chosen = rows[rows["focus"]]
    return chosen if len(chosen) <= 12 else chosen[~chosen["per_document"]].head(12)
