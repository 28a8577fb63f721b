import os
import subprocess
import sys

import pytest

SCRIPT = """
import numpy as np
import pandas as pd
import topicbounds as tb

rng = np.random.default_rng(0)
shares, topics = rng.dirichlet([1] * 12, 40), rng.dirichlet([1] * 60, 12)
model = tb.Factorization(shares, topics, metadata=pd.DataFrame({"x": rng.normal(size=40)}))

for search in tb.Direct(starts=1), tb.Restarts(restarts=2):
    print(tb.bounds(model, "herfindahl ~ x", search=search).tidy().to_csv())
"""


@pytest.mark.slow
def test_the_run_that_compiles_gives_the_results_of_later_runs(tmp_path):
    first, later = (
        subprocess.check_output(
            [sys.executable, "-c", SCRIPT],
            env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)},
        )
        for _ in range(2)
    )
    assert list(tmp_path.rglob("*.nbc"))
    assert first == later
