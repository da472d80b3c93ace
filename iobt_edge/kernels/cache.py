"""Numba's cache, made unable to stop a program, and light to load.

As it comes, it raises if its folder is read-only or full, or if a power cut has emptied a file,
and it hands damaged machine code to LLVM. Here each of those only costs a compile.
"""

# mypy: allow-untyped-calls

import pickle
import warnings
import zlib
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from llvmlite.binding import parse_bitcode
from numba.core import caching
from numba.core.runtime.nrt import rtsys

CHECKSUM = 4  # bytes at the end of each file


class _CheckedFiles(caching.IndexDataCacheFile):
    def _dump(self, content: Any) -> bytes:
        data: bytes = super()._dump(content)
        return data + zlib.crc32(data).to_bytes(CHECKSUM)

    def _load_data(self, name: str) -> Any:
        data = Path(self._data_path(name)).read_bytes()
        if zlib.crc32(data[:-CHECKSUM]).to_bytes(CHECKSUM) != data[-CHECKSUM:]:
            raise ValueError("wrong checksum")
        return pickle.loads(data)  # Numba's own format, and only ever from its own folder


class _ReadOnly:
    """The last resort: a folder that cannot be written may still have been filled beforehand."""

    def ensure_cache_path(self) -> None:
        pass


class _ReadOnlyChosen(_ReadOnly, caching.UserProvidedCacheLocator):
    pass


class _ReadOnlyInTree(_ReadOnly, caching.InTreeCacheLocator):
    pass


class _Anywhere(caching.CompileResultCacheImpl):
    _locator_classes = [  # noqa: RUF012
        *caching.CompileResultCacheImpl._locator_classes,
        _ReadOnlyChosen,
        _ReadOnlyInTree,
    ]


class ForgivingCache(caching.FunctionCache):
    _impl_class = _Anywhere

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        stamp = zlib.crc32(Path(function.__code__.co_filename).read_bytes(), _package_stamp())
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own sets up the whole compiler first. Machine code needs only the runtime.
        rtsys.initialize(context)
        try:
            if compiled := self._load_overload(signature, context):
                _shelve_bitcode(compiled.library)
            return compiled
        except Exception:
            _warn(f"cannot read the kernel cache in {self.cache_path}; compiling afresh")
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception:
            _warn(
                f"cannot write the kernel cache in {self.cache_path}, so each start will compile; "
                "set NUMBA_CACHE_DIR to a writable folder"
            )


def _shelve_bitcode(library: Any) -> None:
    """Only the compiling of a caller reads a kernel's bitcode, which is far larger once parsed."""
    bitcode = library._get_module_for_linking().as_bitcode()
    library._shared_module = None
    library._get_module_for_linking = partial(parse_bitcode, bitcode)


@cache
def _package_stamp() -> int:
    """A checksum of every file in this package, at any depth.

    Numba's own stamp covers only the file that defines a kernel. It would go on loading machine
    code into which an older version of another file's kernel had been inlined.
    """
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return zlib.crc32(b"\0".join(source.read_bytes() for source in sources))


@cache  # once each: Numba resets the memory of the warnings module
def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=1)
