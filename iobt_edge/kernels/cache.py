"""Numba's cache, made unable to stop a program, and light to load.

As it comes, it raises if its folder is read-only or full, or if a power cut has emptied a file,
and it hands damaged machine code to LLVM. Here each of those only costs a compile.
"""

# mypy: allow-untyped-calls

import pickle
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from llvmlite.binding import parse_assembly, parse_bitcode
from numba.core import caching
from numba.core.runtime.nrt import rtsys

from iobt_edge.kernels.baseline import supported_baseline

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

    def rebuild(self, target_context: Any, payload: Any) -> Any:
        """Load the machine code, and leave the bitcode unparsed until a caller is compiled."""
        # Numba's own cache sets up the whole compiler first. Machine code needs only the runtime.
        rtsys.initialize(target_context)
        (name, kind, (machine_code, bitcode)), description, *rest = payload
        symbols = target_context.codegen()._engine._defined_symbols  # Numba reads it from bitcode
        symbols.add(description.llvm_cpython_wrapper_name)
        library = name, kind, (machine_code, _empty_bitcode())
        compiled = super().rebuild(target_context, (library, description, *rest))
        compiled.library._get_module_for_linking = partial(parse_bitcode, bitcode)
        return compiled


class ForgivingCache(caching.FunctionCache):
    _impl_class = _Anywhere

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        source, name = Path(function.__code__.co_filename), self._impl.filename_base
        stamp = zlib.crc32(source.read_bytes(), _package_stamp())
        self._cache_file = _CheckedFiles(self.cache_path, name, stamp)
        self._shipped = _CheckedFiles(str(source.with_name("__pycache__")), name, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            if compiled := self._load_overload(signature, context):
                return compiled
        except Exception:
            _warn(f"cannot read the kernel cache in {self.cache_path}; compiling afresh")
            with suppress(OSError):
                self.flush()
        return self._load_shipped(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with self._writing():
            super().save_overload(signature, compiled)

    def adopt(self, signature: Any, context: Any, entry: bytes) -> Any:
        """Load an entry that a child process has compiled, and save it if that is possible."""
        payload = pickle.loads(entry)
        with self._writing():
            self._impl.locator.ensure_cache_path()
            self._cache_file.save(self._index_key(signature, context.codegen()), payload)
        return self._impl.rebuild(context, payload)

    def _load_shipped(self, signature: Any, context: Any) -> Any:
        _, (triple, _, _), hashes = self._index_key(signature, context.codegen())
        with suppress(Exception):  # it is damaged, and one that is compiled now will come first
            key = signature, (triple, supported_baseline(), ""), hashes
            if payload := self._shipped.load(key):
                return self._impl.rebuild(context, payload)
        return None

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            _warn(
                f"cannot write the kernel cache in {self.cache_path}, so each start will compile; "
                "set NUMBA_CACHE_DIR to a writable folder"
            )


@cache
def _empty_bitcode() -> bytes:
    bitcode: bytes = parse_assembly("").as_bitcode()
    return bitcode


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
