"""Whole default audits on real text, beside one tomotopy fit. Run them on an idle machine."""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.corpora import blog_files, real_corpus
from benchmarks.coverage import tomotopy
from benchmarks.harness import command, cpu_seconds


def run(data, quick):
    counts, vocabulary, metadata = blog_files(data)
    blogs = counts, "--vocabulary", vocabulary, "--metadata", metadata, "--topics", 20
    survey = data / "data/texts/gadarian.csv.gz", "--topics", 3
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)

        def audit(name, inputs, formula, workers):
            words = *inputs, "--regress", formula, "--workers", workers, "--out", out / name
            spent, rows = command("audit", *words), pd.read_csv(out / name / "audit.csv")
            holds = (rows["verdict"] == "holds").sum()
            return {"audit": name, **spent, "holds": holds, "of": rows["verdict"].count()}

        audit("compile", survey, "shares ~ treatment", 2)
        rows = [audit("survey", survey, "shares ~ treatment", 1)]
        if quick:
            return rows
        rows.append(audit("blogs", blogs, "shares ~ rating", 2))
        earlier = "--model", out / "blogs", "--metadata", metadata
        rows.append(audit("a further question", earlier, "share(iraq) ~ rating", 2))
        rows.append(audit("the same of every topic", earlier, "shares ~ day", 2))
    seconds, _ = cpu_seconds(lambda: tomotopy(real_corpus(data, "blogs").counts.toarray(), 20, 0))
    return [*rows, {"audit": "one tomotopy fit of the blogs", "CPU seconds": seconds}]
