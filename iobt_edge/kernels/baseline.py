"""The class of processor for which the Docker image ships compiled kernels.

To ship them, compile into the package's own folder with NUMBA_CPU_NAME set to the baseline's name
and NUMBA_CPU_FEATURES empty. A processor that lacks one of its features does not load them.
"""

import platform
from functools import cache
from typing import NamedTuple

from llvmlite.binding import get_host_cpu_features


class Baseline(NamedTuple):
    name: str  # LLVM's
    features: tuple[str, ...]  # beyond those that every processor of the architecture has


_X86_64_V2 = ("cx16", "sahf", "popcnt", "crc32", "sse3", "sse4.1", "sse4.2", "ssse3")
_X86_64_V3 = (*_X86_64_V2, "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave")
_BASELINES = {"x86_64": Baseline("x86-64-v3", _X86_64_V3), "aarch64": Baseline("generic", ())}
BASELINE = _BASELINES.get(platform.machine())


@cache
def supported_baseline() -> str | None:
    """The name of this architecture's baseline, if this processor can run its code."""
    if BASELINE and all(get_host_cpu_features().get(name) for name in BASELINE.features):
        return BASELINE.name
    return None
