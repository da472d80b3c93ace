"""Shares out the compiling of kernels among child processes, which run compiler.py."""

import os
import subprocess
import sys
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any

from numba.core import config
from numba.extending import is_jitted

from iobt_edge.kernels.variants import Variant
from iobt_edge.system_ram import spare_bytes

CHILD_BYTES = 220 * 2**20  # at its peak, without the libraries that it shares with its parent
MAX_CHILDREN = 4  # more would only wait for the one that compiles the trees


def children_that_fit() -> int:
    """One for each core, as far as RAM allows, and never none."""
    try:
        fitting = spare_bytes() // CHILD_BYTES
    except FileNotFoundError:  # not Linux
        fitting = 1
    cores: int = config.NUMBA_DEFAULT_NUM_THREADS  # type: ignore[attr-defined]
    return max(min(fitting, cores, MAX_CHILDREN), 1)


def compile_in_children(
    variants: Iterable[Variant], children: int
) -> Iterator[tuple[Variant, bytes | str]]:
    """Yield each variant with its cache entry or, as text, the reason why it has none.

    If a child dies, any that still run take over all but the variant that it was working on.
    """
    batches = _batches(variants)
    working: dict[Any, deque[Variant]] = {}  # what each child's connection still owes

    def assign(child: Connection) -> None:
        if batches:
            working[child] = deque(batches.popleft())
            with suppress(OSError):  # it has died, which receiving will show
                child.send(working[child])
        else:
            child.close()

    with ExitStack() as stack:
        with suppress(OSError):  # no more processes can be started
            for _ in range(min(children, len(batches))):
                assign(stack.enter_context(_child()))
        while working:
            child: Any = wait(working)[0]
            owed = working.pop(child)
            try:
                outcome = child.recv()
            except (EOFError, OSError):
                yield owed.popleft(), "the compiler's process ended early"
                batches.extend([variant] for variant in owed)
                continue
            variant = owed.popleft()
            if owed:
                working[child] = owed
            else:
                assign(child)
            yield variant, outcome
    for batch in batches:
        for variant in batch:
            yield variant, "no compiler's process is running"


@contextmanager
def _child() -> Iterator[Connection]:
    ours, theirs = Pipe()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "iobt_edge.kernels.compiler"],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
        )
    with process, ours:
        try:
            yield ours
        finally:
            process.kill()


def _batches(variants: Iterable[Variant]) -> deque[list[Variant]]:
    """The variants by module, since those share inner kernels. The longest work comes first."""
    by_module: dict[str, list[Variant]] = defaultdict(list)
    for variant in variants:
        by_module[variant.kernel.__module__].append(variant)
    return deque(sorted(by_module.values(), key=_code_size, reverse=True))


def _code_size(variants: Iterable[Variant]) -> int:
    """The bytes of bytecode in these kernels and in all that they call."""
    functions, unseen = set(), [variant.kernel.py_func for variant in variants]
    while unseen:
        if (function := unseen.pop()) not in functions:
            functions.add(function)
            named = map(function.__globals__.get, function.__code__.co_names)
            unseen += [each.py_func for each in named if is_jitted(each)]
    return sum(len(function.__code__.co_code) for function in functions)
