"""Checking a folder of any kind."""

from pathlib import Path

from topicbounds.core.parallel import Progress, no_progress
from topicbounds.store.manifest import is_audit
from topicbounds.workflows.verify_run import Verification, verify_runs


def verify(folder: str | Path, *, progress: Progress = no_progress) -> Verification:
    """Multiply out every witness in the run or audit ``folder``, and recompute each bound from it.

    An audit's estimates are recomputed from its stored counts and draws of the topics. ``progress``
    is as for ``bounds``. Returns an outcome that is true if every check passed, and whose
    ``problems`` lists those that did not.
    """
    if not is_audit(Path(folder)):
        return verify_runs(Path(folder), progress)
    # Imported late, so that a run is checked without loading any compiled code.
    from topicbounds.workflows.verify_audit import verify_audit

    return verify_audit(Path(folder), progress)
