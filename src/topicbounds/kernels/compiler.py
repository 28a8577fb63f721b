"""The one way in which loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough freedom to vectorise sums, while NaN and infinity keep their meaning.
_OPTIONS = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    # A call that is not inlined reaches one compilation of the callee in the process that compiled
    # it and another once cached. They round differently, so a first run would differ from the next.
    "forceinline": True,
}


def kernel(function: Function, *, allocates: bool = False) -> Function:
    """Compile a serial loop that releases the GIL, and cache it on disk.

    A kernel may call only kernels in its own file: the cache misses changes to other files.
    It makes no arrays, since counting references to them would take a quarter of its compiling.
    """
    options = _OPTIONS | {"_nrt": allocates}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # neither the package folder nor the user's cache folder is writable
        return cast(Function, numba.njit(**options)(function))


def allocating_kernel(function: Function) -> Function:
    """A kernel that makes arrays, or calls ``np.dot``."""
    return kernel(function, allocates=True)


def part(function: Function) -> Function:
    """A piece of a kernel. Python cannot call it, which saves compiling a wrapper and a cache."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))
