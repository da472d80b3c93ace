"""Loads kernels ahead of their first call. Those that the cache lacks are compiled by children.

The compiler's memory then never belongs to this process, whether or not the cache can be written.
"""

import warnings
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

from numba.core.compiler_lock import global_compiler_lock

from iobt_edge.kernels.children import children_that_fit, compile_in_children
from iobt_edge.kernels.variants import Part, Variant, listed_variants

# Called with how many variants are compiled and how many are to be. Never, if none is missing.
ShowProgress = Callable[[int, int], None]


def load_kernels(parts: Collection[Part], show: ShowProgress = lambda done, total: None) -> None:
    """Load all that an engine with these parts calls. If the children fail, compile it here."""
    if missing := load_cached(parts):
        for variant in compile_and_load(missing, children_that_fit(), show):
            # An out-of-date list may have types that no longer compile. A call has the right ones.
            with suppress(Exception):
                variant.kernel.compile(variant.signature)


def load_cached(parts: Collection[Part]) -> list[Variant]:
    """Load what is cached for these parts, and return what is not."""
    missing = []
    for variant in listed_variants():
        kernel, signature = variant.kernel, variant.signature
        with global_compiler_lock:
            if variant.only_with.issubset(parts) and signature not in kernel.overloads:
                if compiled := kernel._cache.load_overload(signature, kernel.targetctx):
                    _install(kernel, compiled)
                else:
                    missing.append(variant)
    return missing


def compile_and_load(
    variants: Sequence[Variant], children: int, show: ShowProgress
) -> list[Variant]:
    """Returns those that the children did not compile."""
    failures: dict[Variant, str] = {}
    show(0, len(variants))
    for done, (variant, outcome) in enumerate(compile_in_children(variants, children), 1):
        if isinstance(outcome, bytes):
            kernel = variant.kernel
            with global_compiler_lock:
                _install(kernel, kernel._cache.adopt(variant.signature, kernel.targetctx, outcome))
        else:
            failures[variant] = outcome
        show(done, len(variants))
    if failures:
        first, reason = next(iter(failures.items()))
        problem = f"child processes did not compile {len(failures)} of the kernels"
        warnings.warn(f"{problem}; {first.name}: {reason}", RuntimeWarning, stacklevel=1)
    return list(failures)


def _install(kernel: Any, compiled: Any) -> None:
    """What Numba does with a kernel that it finds in the cache."""
    kernel.targetctx.insert_user_function(compiled.entry_point, compiled.fndesc, [compiled.library])
    kernel.add_overload(compiled)
