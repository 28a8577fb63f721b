import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import topicbounds as tb
from tests.workflows.examples import FORMULA
from tests.statistics.catalogue import small_model

for search in tb.Direct(starts=1), tb.Restarts(restarts=2):
    print(tb.bounds(small_model(topics=12, terms=60), FORMULA, search=search).tidy().to_csv())
"""


@pytest.mark.slow
def test_the_run_that_compiles_gives_the_results_of_later_runs(tmp_path):
    first, later = (
        subprocess.check_output(
            [sys.executable, "-c", SCRIPT],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)},
        )
        for _ in range(2)
    )
    assert list(tmp_path.rglob("*.nbc"))
    assert first == later
