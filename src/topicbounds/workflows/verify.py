"""Checking a folder of any kind."""

from pathlib import Path

from topicbounds.core.parallel import Progress, no_progress
from topicbounds.store.manifest import AUDIT, FITTING, MANIFEST, ONE_MODEL, Manifest
from topicbounds.store.stored_run import StoredRun
from topicbounds.workflows.verify_run import Verification, verify_run


def verify(folder: str | Path, *, progress: Progress = no_progress) -> Verification:
    """Multiply out every witness in the run or audit ``folder``, and recompute each bound from it.

    An audit's estimates are recomputed from its stored counts and draws of the topics. ``progress``
    is as for ``bounds``. Returns an outcome that is true if every check passed, and whose
    ``problems`` lists those that did not.
    """
    outcome, manifest = Verification(), Manifest.read(folder := Path(folder))
    if manifest.request.method == AUDIT:
        # Imported late, so that a run is checked without loading any compiled code.
        from topicbounds.workflows.verify_audit import verify_audit

        verify_audit(folder, outcome, progress)
    elif manifest.request.method in ("sweep", FITTING, ONE_MODEL):  # no ranges of its own
        outcome.add_files(folder, manifest)
        for path in sorted(folder.glob(f"comparisons/*/{MANIFEST}")):
            verify_run(StoredRun.open(path.parent), outcome, progress)
    else:
        verify_run(StoredRun.open(folder), outcome, progress)
    return outcome
