"""A made-up survey with private columns, and a way to search a folder for them."""

from pathlib import Path

import numpy as np
import pandas as pd

PRIVATE = ("example.org", "Private remark", '"email"', "yours truly")


def survey(size=36):
    rng, number = np.random.default_rng(0), np.arange(size)
    words = np.array([["oil", "gas", "fuel", "drill"], ["bank", "loan", "debt", "tax"]])

    def line(share):
        return " ".join(words[(rng.random(20) < share).astype(int), rng.integers(4, size=20)])

    return pd.DataFrame(
        {
            "id": [f"r{100 + each}" for each in number],
            "email": [f"person{each}@example.org" for each in number],
            "remark": [f"Private remark {each}" for each in number],
            "x": rng.normal(size=size).round(2),
            "party": np.where(number // 6 % 2, "D", "R"),
            "firm": number % 6,
            "year": 2000 + number // 6,
            "answer": [f"{line(p)}\n{line(p)} yours truly" for p in rng.beta(0.5, 0.5, size)],
        }
    )


def texts_in(*folders):
    """Everything in each file that can be read as text, the arrays of strings included."""
    found = {}
    for path in (x for folder in folders for x in Path(folder).rglob("*") if x.is_file()):
        found[path] = path.read_text("utf-8", "replace") if path.suffix != ".npz" else ""
        if path.suffix == ".npz":
            with np.load(path) as arrays:
                found[path] = str([x.tolist() for x in arrays.values() if x.dtype.kind == "U"])
    return found
