"""The child process that compiles kernels for its parent, with less work than Numba does.

Numba optimises and assembles each function by itself, and then again inside each of its callers.
Here a function is only translated to LLVM's IR, and a kernel is optimised and assembled once, with
all that it calls. That changes Numba for the whole process, which can then run no compiled code.

Standard input is a connection to the parent. Lists of variants come in on it, and for each variant
its cache entry goes out, as bytes, or else the reason why there is none, as text.
"""

# mypy: allow-untyped-calls

import gc
import os
import sys
from multiprocessing.connection import Connection
from queue import SimpleQueue
from threading import Thread
from typing import Any

from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.serialize import dumps

from iobt_edge.kernels.variants import Variant, all_kernels

GC_THRESHOLD = 50_000  # new objects. At Python's 700, collecting takes a tenth of the time


class _UnoptimisedLibrary(JITCodeLibrary):
    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelLibrary(JITCodeLibrary):
    def _finalize_final_module(self) -> None:
        """Assemble it without loading it."""
        self._finalize_dynamic_globals()
        self._verify_declare_only_symbols()
        self._compiled_object = self._codegen._tm.emit_object(self._final_module)
        self._finalized = True


def _take_over_numba() -> None:
    context: Any = cpu_target.target_context
    context.refresh()  # compiles Numba's runtime, in the usual way
    codegen = context.codegen()
    codegen._library_class = _UnoptimisedLibrary
    codegen.set_env = lambda name, environment: None  # it would write to loaded machine code
    for kernel in all_kernels().values():
        kernel._cache = NullCache()  # the parent alone writes, so that no two writes collide


def _cache_entry(variant: Variant) -> bytes:
    variant.kernel.compile(variant.signature)
    compiled = variant.kernel.overloads[variant.signature]
    library = _KernelLibrary(compiled.codegen, compiled.library.name)
    library.enable_object_caching()
    library._final_module.link_in(compiled.library._final_module, preserve=True)
    with global_compiler_lock:
        library.finalize()
    if library.has_dynamic_globals:
        raise ValueError("its machine code holds an address in this process")
    *fields, environments = compiled._replace(library=library, type_annotation="")._reduce()
    # Each function that was linked in has an environment, and loading that imports its module.
    code = str(library._final_module)
    used = tuple(each for each in environments if code.count(each.env_name) > 1)
    entry: bytes = dumps((*fields, used))
    return entry


def _receive(parent: Connection, wanted: SimpleQueue[Variant]) -> None:
    """End the process, even in the middle of a compile, once the parent has hung up or died."""
    try:
        while True:
            for variant in parent.recv():
                wanted.put(variant)
    finally:
        os._exit(0)


def main() -> None:
    parent = Connection(sys.stdin.fileno())
    wanted: SimpleQueue[Variant] = SimpleQueue()
    Thread(target=_receive, args=(parent, wanted), daemon=True).start()
    gc.set_threshold(GC_THRESHOLD)
    _take_over_numba()
    gc.freeze()
    while True:
        try:
            parent.send(_cache_entry(wanted.get()))
        except Exception as error:
            parent.send(f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    # Block SciPy. No kernel uses it, but Numba would load it and a second BLAS if installed.
    sys.modules.setdefault("scipy", None)  # type: ignore[arg-type]
    main()
