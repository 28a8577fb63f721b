"""``publish``: a copy of a result that can be handed to anyone, with its plots and report."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from topicbounds.core.parallel import Progress, no_progress
from topicbounds.readers.restoring import restore_columns
from topicbounds.report.figures import save_figure
from topicbounds.report.plots import plot_profile, plot_sweep
from topicbounds.report.writing import write_report
from topicbounds.results.audit import read_audit
from topicbounds.results.bounds import Bounds, read_run
from topicbounds.store.manifest import is_audit
from topicbounds.workflows.publish import copy_for_publication


def publish(
    folder: str | Path,
    out: str | Path,
    *,
    number_ids: bool = False,
    progress: Progress = no_progress,
) -> Path:
    """Copy a finished audit, run or sweep, without its unused columns or any path.

    folder: the result, of this or an earlier release. It is left as it is.
    out: a new folder. The copy is verified, and gets a report of its own.
    number_ids: replace the documents' ids by numbers from 1, in their order.
    progress: as for ``bounds``.

    Returns the copy's path.
    """
    folder, out = Path(folder), Path(out)
    copy_for_publication(folder, out, number_ids, progress)
    if is_audit(out):
        write_report(read_audit(out))
    elif (out / "sweep.csv").exists():
        table = pd.read_csv(out / "sweep.csv", dtype={"item": str})
        save_figure(plot_sweep(table), out / "sweep.png")
    else:
        result = read_run(out)
        if not number_ids:  # the band may go by a column of dates that the copy no longer has
            labels = restore_columns(read_run(folder).run.labels)
            result = Bounds(result.run.given(replace(labels, partial=False)))
        if (folder / "profile.png").exists():
            save_figure(plot_profile(result), out / "profile.png")
        write_report(result)
    return out
