"""Tables 1 to 4: the published ranges beside ours."""

from collections.abc import Iterable, Iterator, Sequence

import pandas as pd

from replication.runs import Run

REGRESSORS = ["transparency", "recession", "epu", "two_day", "phds", "stems"]
TITLES = {
    1: "FOMC1, Algorithm 1",
    2: "FOMC2, Algorithm 1",
    3: "FOMC1, Algorithm 2",
    4: "FOMC2, Algorithm 2",
}
# Lower and upper ends from Ke, Montiel Olea and Nesbit, "Robust Machine Learning Algorithms for
# Text Analysis", draft of 25 January 2021. Table 1's upper ends are from their saved output.
PUBLISHED = {
    1: ([-0.010, -0.011, 0, -0.006, -0.003, 0], [0.008, 0.012, 0, 0.006, 0.003, 0]),
    2: ([-0.009, -0.013, 0, -0.007, -0.003, 0], [0.008, 0.014, 0, 0.007, 0.003, 0]),
    3: ([-0.027, -0.031, -0.001, -0.019, -0.008, 0], [0.038, 0.022, 0, 0.006, 0.008, 0]),
    4: ([-0.011, -0.015, 0, -0.004, -0.005, 0], [0.013, 0.019, 0, 0.005, 0.002, 0]),
}
PUBLISHED_SIZES = ("200 draws x 120 restarts", "120 restarts")
_KEPT = ["item", "estimate", "lower", "upper", "search", "lower_error", "upper_error", "sign_cost"]


def collect(runs: Iterable[Run]) -> pd.DataFrame:
    """A row for each table, source and regressor."""
    parts = [
        pd.DataFrame({"item": REGRESSORS, "lower": lower, "upper": upper}).assign(
            table=table, source="published", size=PUBLISHED_SIZES[table > 2]
        )
        for table, (lower, upper) in PUBLISHED.items()
    ]
    for run in runs:
        rows = run.result.tidy().query("statistic == 'coefficient'").filter(_KEPT)
        rows["item"] = rows["item"].str.replace(r"_fomc\d", "", regex=True)
        parts.append(rows.assign(table=run.table, source=run.source, size=run.size))
    table = pd.concat(parts).reindex(columns=["table", "source", "size", *_KEPT])
    return table.sort_values("table", kind="stable").reset_index(drop=True)


def markdown(table: pd.DataFrame, runs: Sequence[Run]) -> str:
    lines = []
    for number, rows in table.groupby("table"):
        lines += [f"## Table {number}: {TITLES[number]}", "", *_grid(rows), "", *_remarks(rows)]
        for run in runs:
            if run.table == number:
                lines += [f"- Warning, {run.source}: {each}" for each in run.result.warnings]
        lines.append("")
    return "\n".join(lines)


def _grid(rows: pd.DataFrame) -> Iterator[str]:
    yield f"| Source | Size | {' | '.join(REGRESSORS)} |"
    yield "|---" * (2 + len(REGRESSORS)) + "|"
    for (source, size), ranges in rows.groupby(["source", "size"], sort=False):
        digits = 3 if source == "published" else 4
        cells = [
            f"[{row.lower:z.{digits}f}, {row.upper:z.{digits}f}]" + "*" * (row.search == "pooled")
            for row in ranges.itertuples()
        ]
        yield f"| {source} | {size} | {' | '.join(cells)} |"


def _remarks(rows: pd.DataFrame) -> Iterator[str]:
    if (rows["search"] == "pooled").any():
        yield "- A star marks a pooled range: it was not optimised, and is probably too narrow."
    for row in rows.query("item == 'transparency'").itertuples():
        if pd.notna(row.lower_error):
            yield (
                f"- Transparency, {row.source}: the ends have Monte Carlo errors of "
                f"{row.lower_error:.4f} and {row.upper_error:.4f}."
            )
        if row.search == "profile":
            cost = f"costs {row.sign_cost:.1f} nats" if pd.notna(row.sign_cost) else "was not found"
            yield f"- Transparency is {row.estimate:.4f} at the best fit; the other sign {cost}."
