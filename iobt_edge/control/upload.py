"""The blocks in which `ctl import` sends a file: MessagePack maps, compressed with zlib.

The daemon never sees the file or its name. Arrays are sent as little-endian bytes.
"""

import zlib
from enum import StrEnum
from typing import Annotated, Any, Self

import msgpack
import numpy as np
from numpy.typing import NDArray
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from iobt_edge.protocol import (
    MAX_MAGNITUDE,
    Refusal,
    check_name,
    class_name,
    label_number,
    sensor_name,
    split_feature,
)

MAX_BLOCK_BYTES = 16 << 20  # compressed or not; a block of a recording has 4 MB of readings
MIN_UNIX_TIME = 1e9  # seconds, in 2001. A smaller number counts from some other start
MAX_TIME = 1e12  # seconds either side of 1970, within which any system can give the local time


class Clock(StrEnum):
    """What a recording's times are."""

    UNIX = "unix"
    LOCAL = "local"  # seconds since 1970 on the wall clock, from dates that had no offset
    ELAPSED = "elapsed"  # since some other start, so the time of day is unknown


def full_name(feature: str) -> str:
    """A feature as outputs name it, with its sensor encoded and its channel given."""
    sensor, channel = split_feature(feature)
    check_name("the sensor", sensor)
    check_name("the channel", channel)
    return f"{sensor_name(sensor)}.{channel}"


Feature = Annotated[str, AfterValidator(full_name)]
Target = Annotated[str, AfterValidator(class_name)] | Annotated[float, AfterValidator(label_number)]


class _Block(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    features: list[Feature] = Field(min_length=1)
    times: list[Annotated[float, Field(gt=-MAX_TIME, lt=MAX_TIME)]] = Field(min_length=1)
    readings: bytes  # 32-bit floats, by row and feature; NaN where missing

    @property
    def values(self) -> NDArray[np.float32]:
        values = np.frombuffer(self.readings, "<f4").reshape(len(self.times), len(self.features))
        return np.where(abs(values) <= MAX_MAGNITUDE, values, np.float32(np.nan))

    @model_validator(mode="after")
    def _is_a_table(self) -> Self:
        lengths = {len(v) for name, v in self if isinstance(v, list) and name != "features"}
        if len(lengths) > 1 or len(self.readings) != 4 * len(self.times) * len(self.features):
            raise ValueError("its columns differ in length")
        if len(set(self.features)) < len(self.features):
            raise ValueError("two columns name the same feature")
        return self


class RecordedRows(_Block):
    """Consecutive rows of a recording."""

    clock: Clock
    labels: list[Target | None]
    held: tuple[Feature, ...] = ()  # the features that report on change


class StoredRows(_Block):
    """Some of a backup's examples, for one task. Their times are Unix times."""

    task: str
    seqs: list[Annotated[int, Field(gt=-(2**61), lt=2**61)]]
    labels: list[Target]
    contexts: list[str | None]


Rows = RecordedRows | StoredRows
_ROWS = TypeAdapter[Rows](Rows)


def as_readings(values: NDArray[Any]) -> bytes:
    return values.astype("<f4").tobytes()


def encode_block(rows: Rows) -> bytes:
    return zlib.compress(msgpack.packb(rows.model_dump()))


def decode_block(block: bytes) -> Rows:
    """A block that would be over the limit is cut short, and so refused."""
    try:
        packed = zlib.decompressobj().decompress(block, MAX_BLOCK_BYTES)
        return _ROWS.validate_python(msgpack.unpackb(packed))
    except ValidationError as invalid:
        why = invalid.errors()[0]["msg"]
    except (zlib.error, ValueError, msgpack.UnpackException) as error:
        why = str(error)
    advice = "use the same version of iobt-edge as the gateway"
    raise Refusal("bad_upload", f"a block cannot be read ({why[:200]}); {advice}")
