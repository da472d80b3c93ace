"""Packs names and arrays into compressed bytes."""

import zlib
from collections.abc import Mapping
from typing import Any

import msgpack
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from numpy.typing import NDArray

LEVEL = 3  # of zlib. Higher levels take several times as long, and save a twentieth


def pack(fields: Mapping[str, Any]) -> bytes:
    return zlib.compress(msgpack.packb(fields), LEVEL)


def unpack(data: bytes) -> dict[str, Any]:
    """Raises `zlib.error` if the data fails its checksum."""
    return dict(msgpack.unpackb(zlib.decompress(data)))


def pack_series(values: NDArray[Any]) -> list[Any]:
    """Numbers whose first axis is time, in a form that compresses well.

    Each is XORed with the one before, and their bytes are grouped by significance. So the leading
    bytes of a reading that changes slowly become one long run of zeros.
    """
    bits = np.array(values.T, order="C").view(f"u{values.itemsize}")
    bits[..., 1:] ^= bits[..., :-1].copy()
    planes = bits.reshape(-1, 1).view(np.uint8).T
    return [values.dtype.str, values.shape, planes.tobytes()]


def unpack_series(packed: list[Any]) -> NDArray[Any]:
    kind, shape, data = np.dtype(packed[0]), packed[1], packed[2]
    planes = np.frombuffer(data, np.uint8).reshape(kind.itemsize, -1)
    bits = np.ascontiguousarray(planes.T).view(f"u{kind.itemsize}").reshape(shape[::-1])
    return np.asarray(np.bitwise_xor.accumulate(bits, axis=-1).view(kind).T)


def pack_array(array: NDArray[Any]) -> list[Any]:
    return [dtype_to_descr(array.dtype), array.shape, array.tobytes()]


def unpack_array(packed: list[Any]) -> NDArray[Any]:
    descr, shape, data = packed
    return np.frombuffer(data, descr_to_dtype(descr)).reshape(shape)
