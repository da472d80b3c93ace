"""Keeps NumPy's linear algebra to one thread while the engine fits its models.

Their matrices are small, so more threads gain nothing. OpenBLAS's threads also spin for a while
after each call, which can double the program's CPU time.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_limiting = threading.Lock()


@contextmanager
def single_threaded() -> Iterator[None]:
    """Limit BLAS inside the block, or the decorated function, and then restore its own setting.

    The setting is usually the whole process's. So a block that finds a limit in force leaves it to
    whoever set it: restoring that limit later would make it permanent.
    """
    with ExitStack() as stack:
        with _limiting:
            libraries = _loaded_libraries()
            if any(library.num_threads != 1 for library in libraries.lib_controllers):
                stack.enter_context(libraries.limit(limits=1))
        yield


@cache
def _loaded_libraries() -> ThreadpoolController:
    """Finding them takes milliseconds. NumPy's is loaded before any model is fitted."""
    return ThreadpoolController().select(user_api="blas")
