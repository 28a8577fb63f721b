"""Write new files so that they appear whole, together, and never over an existing one."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from topicbounds.core.errors import InputError


def require_new(*paths: Path, see: str = "") -> None:
    for path in paths:
        if path.exists():
            raise InputError(f"{path} exists already. Remove it or choose another name.", see=see)


@contextmanager
def creating(*paths: Path) -> Iterator[list[Path]]:
    """Temporary paths to write in place of these, which share a folder.

    Those that were written get their real names at the end. After a failure none is left.
    """
    require_new(*paths)
    scratch, published = None, []
    try:
        scratch = Path(tempfile.mkdtemp(".partial", ".", paths[0].parent))
        yield [scratch / path.name for path in paths]
        for path in (path for path in paths if (scratch / path.name).exists()):
            path.touch(exist_ok=False)  # claims the name, if it was taken in the meantime
            published.append(path)
            (scratch / path.name).replace(path)
    except BaseException as error:
        for path in published:
            path.unlink()
        if isinstance(error, OSError):
            error.filename = str(paths[0])  # the user never chose the temporary name
        raise
    finally:
        if scratch is not None:
            shutil.rmtree(scratch, ignore_errors=True)
