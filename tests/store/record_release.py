"""Record the finished folders that a release writes, for ``test_releases.py``.

    PYTHONPATH=RELEASE/src python tests/store/record_release.py FOLDER

The folder is kept as an archive beside this file. Never remake one: add one for each format.
"""

import contextlib
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import topicbounds as tb
from topicbounds.cli.main import main

COUNTS = "counts.csv --metadata metadata.csv"
AUDIT = f"audit {COUNTS} --topics 3 --refits 3"
YOURS = f"audit {COUNTS} --model model.npz --refits 1 --nearby none"
COMMANDS = {
    "audit-shares": f"{AUDIT} --regress 'shares ~ treated + x'",
    "audit-herfindahl": f"{YOURS} --regress 'herfindahl ~ treated | firm' --errors 'cluster(firm)'",
    "audit-regressor": f"{YOURS} --regress 'y ~ scale(share(oil)) + x' --focus all "
    "--regress 'y ~ treated + shares' --errors 'cluster(firm, year)' --add-fit model.npz",
    "audit-entropy": f"{YOURS} --regress 'entropy ~ treated' --errors classical --no-exact",
    "audit-uncorrected": f"{YOURS} --regress 'y ~ entropy' --no-exact",
    "audit-model": "audit --model model.npz --metadata metadata.csv --regress 'share(oil) ~ x'",
    "audit-false-proof": f"{YOURS} --regress 'y ~ C(treated) + shares - 1'",
    "run-false-proof": "run --model model.npz --metadata metadata.csv "
    "--regress 'y ~ C(treated) + shares - 1'",
    "run": "run --model model.npz --metadata metadata.csv --regress 'y ~ treated + shares'",
    "fit": f"fit {COUNTS} --topics 3 --fits 2 --draws 4",
    "fit-gibbs": f"fit {COUNTS} --topics 3 --sampler gibbs --fits 2 --draws 4 --burn-in 20",
    "fit-texts": "fit texts.csv --text text --topics 3 --fits 1 --draws 2",
    "sweep": f"sweep {COUNTS} --topics 2,3 --draws 2 --fits 1 --regress 'herfindahl ~ treated'",
    "scoring": "score texts.csv --text text --model finished/fit-texts",
}
TERMS = "oil gas fuel drill bank loan debt rate farm corn wheat crop"


def write_inputs():
    rng, size, terms = np.random.default_rng(0), 48, TERMS.split()
    index, treated = pd.Index([f"d{n}" for n in range(size)], name="id"), np.arange(size) % 2
    topics = (rng.dirichlet(np.ones(12), 3) + np.kron(np.eye(3), [4, 2, 2, 1])) / 10
    shares = np.array([rng.dirichlet([0.4 + 1.5 * each, 0.6, 0.6]) for each in treated])
    tb.Factorization(shares, topics, index, terms).save("model.npz")
    counts = rng.multinomial([1, *[80] * (size - 1)], shares @ topics)
    pd.DataFrame(counts, index, terms).to_csv("counts.csv")
    columns = {
        "treated": treated,
        "firm": np.arange(size) // 6,
        "year": 2000 + np.arange(size) % 6,
        "x": rng.normal(size=size).round(2),
        "y": (2 * shares[:, 0] + 0.2 * rng.normal(size=size)).round(2),
        "email": [f"person{n}@example.org" for n in range(size)],
    }
    pd.DataFrame(columns, index).to_csv("metadata.csv")
    links = " RT @trader https://example.org/oil &amp; <b>bank</b>"
    texts = [" ".join(np.repeat(terms, row // 4 + (row > 0))) + links for row in counts]
    pd.DataFrame({"treated": treated, "text": texts}, index).to_csv("texts.csv")


def record():
    write_inputs()
    for name, command in COMMANDS.items():
        running = [] if name == "scoring" else ["--workers", "1", "--quiet"]
        assert main([*shlex.split(command), *running, "--out", f"finished/{name}"]) == 0, name
    assert main(["topics", "finished/fit", "--label", "0=first"]) == 0
    for folder in Path("finished").iterdir():  # reports are large, and can be written again
        if folder.name != "audit-shares":
            for path in [*folder.glob("report/*"), *folder.glob("report.html")]:
                path.unlink()


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    with contextlib.chdir(sys.argv[1]):
        record()
