"""The one owner of columns: which features exist, and which sensor each belongs to.

Every feature has a column and every sensor has a number. Both are reused after a feature is
forgotten, so whatever is stored under one must be reset at that moment. No other class does that
for itself. It either asks the registry for a `Table`, which grows and resets on its own, or
subscribes with `on_release`.

A *dormant* column keeps its name but nothing else. It stands for a feature that is not being
reported, whose readings the tasks still remember.

An *optional* column holds a feature from time. The site adds those unasked, so they have a limit of
their own. The clock's belong to a *built-in* sensor, which has a number but no entry.
"""

from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar
from urllib.parse import unquote

import numpy as np
from numpy.typing import ArrayLike

from iobt_edge.features.tables import Cache, Cached, Table
from iobt_edge.features.temporal.names import CLOCK
from iobt_edge.kernels import Indices, Mask, Reals
from iobt_edge.protocol import (
    Refusal,
    ReportingMode,
    check_name,
    sensor_name,
    split_feature,
    split_state,
)

NONE = -1  # the owner of a free column, and the parent of a column that is not derived
MAX_OPTIONAL = 640  # columns, which take about 50 MB with the default settings

_Value = TypeVar("_Value")


class NoRoom(Refusal):
    """The registry is full."""


class Released(NamedTuple):
    columns: Indices
    sensors: Indices  # those that have no other column

    def among(self, width: int) -> Mask:
        """By column, whether it is one of these."""
        return np.isin(np.arange(width), self.columns)


@dataclass(slots=True)
class RegisteredSensor:
    number: int
    joined: float  # on the registry's clock
    columns: dict[str, int] = field(default_factory=dict)  # of all its features, by short name
    channels: dict[str, int] = field(default_factory=dict)  # those it has reported since the start
    mode: ReportingMode = field(default_factory=ReportingMode)
    bytes: int = 0


class FeatureRegistry:
    def __init__(self, max_sensors: int, max_features: int, held: Container[str] = ()) -> None:
        """`held` names the sensors that report on change, and whose values a recording repeats."""
        self.sensors: list[str] = []  # by number, as outputs name them; empty for a free number
        self.features: list[str] = []  # by column; empty for a free column
        self.entries: dict[str, RegisteredSensor] = {}  # by the name that the sensor sends
        self.clock = 0.0  # seconds spent listening, which stops during our own outages
        self.revision = 0  # counts changes to columns and to reporting modes
        self.built_in = NONE  # the number of the built-in sensor, if there is one
        self.optional_limit = MAX_OPTIONAL  # it holds for new features, but not for stored ones
        self._max_sensors, self._max_features = max_sensors, max_features
        self._feature_limit = self._configured = max_features, f"max_features is {max_features}"
        self._free_numbers: list[int] = []
        self._free_columns: list[int] = []
        self._column_tables: list[Table] = []
        self._sensor_tables: list[Table] = []
        self._cache = Cache()
        self._channels = self.cached(
            lambda: np.flatnonzero((self.owners != NONE) & (self.parents == NONE))
        )
        self._channels_end = self.cached(lambda: int(self.channels.max(initial=-1)) + 1)
        self._subscribers: list[Callable[[Released], None]] = []
        self._owners, self._parents = self.by_column(NONE), self.by_column(NONE)
        self._dormant, self._optional = self.by_column(False), self.by_column(False)
        self._is_state = self.by_column(False)
        self._max_silence, self._intervals = self.by_sensor(0.0), self.by_sensor(0.0)
        self._separate_channels, self._on_change = self.by_sensor(False), self.by_sensor(False)
        self._held_names = held

    def limit_features(self, limit: int, reason: str) -> None:
        """It holds for new features, but not for stored ones."""
        self._feature_limit = (limit, reason) if limit < self._max_features else self._configured

    def by_column(self, blank: ArrayLike) -> Table:
        self._column_tables.append(table := Table(self.features, blank, self._cache))
        return table

    def by_sensor(self, blank: ArrayLike) -> Table:
        self._sensor_tables.append(table := Table(self.sensors, blank, self._cache))
        return table

    def cached(self, make: Callable[[], _Value]) -> Cached[_Value]:
        """Its `value` is made when it is asked for, once in each revision."""
        return Cached(make, self._cache)

    def revise(self) -> None:
        self.revision += 1
        self._cache.expire()

    def on_release(self, subscriber: Callable[[Released], None]) -> None:
        """The subscriber is called before the tables are reset."""
        self._subscribers.append(subscriber)

    @property
    def owners(self) -> Indices:
        """By column, its sensor."""
        return self._owners.array

    @property
    def parents(self) -> Indices:
        """By column, the channel that it is derived from."""
        return self._parents.array

    @property
    def max_silence(self) -> Reals:
        """By sensor, the seconds that it may be silent, or 0 if it reports periodically."""
        return self._max_silence.array

    @property
    def on_change(self) -> Mask:
        """By sensor, whether it reports on change, either live or in a recording."""
        return self._on_change.array

    @property
    def intervals(self) -> Reals:
        """By sensor, the seconds expected between its readings, or 0."""
        return self._intervals.array

    @property
    def separate_channels(self) -> Mask:
        return self._separate_channels.array

    @property
    def dormant(self) -> Mask:
        return self._dormant.array

    @property
    def optional(self) -> Mask:
        """By column, whether it is a feature from time."""
        return self._optional.array

    @property
    def is_state(self) -> Mask:
        """By column, whether it is the 0/1 feature of a word."""
        return self._is_state.array

    @property
    def channels(self) -> Indices:
        """The columns that can hold a reading: those that are neither free nor derived."""
        return self._channels.value

    @property
    def channels_end(self) -> int:
        """The columns from here on are derived or free. Most derived features come after it."""
        return self._channels_end.value

    def active_channels(self) -> Mask:
        """By column, whether it is a channel that is not dormant."""
        return np.asarray((self.owners != NONE) & (self.parents == NONE) & ~self.dormant)

    def from_past(self) -> Indices:
        """The optional columns that are derived from a channel."""
        return np.flatnonzero(self.optional & (self.owners != self.built_in))

    def columns_of(self, sensor: int) -> Indices:
        return np.flatnonzero(self.owners == sensor)

    def traffic(self) -> Reals:
        """By sensor, the bytes that it sends in a second."""
        traffic = np.zeros(len(self.sensors))
        for entry in self.entries.values():
            traffic[entry.number] = entry.bytes / max(self.clock - entry.joined, 1e-3)
        return traffic

    def is_over_limit(self) -> bool:
        """Whether it holds more features than it would now take, as after the limit is lowered."""
        return self._counted() > self._feature_limit[0]

    def check_room(self, features: Collection[str]) -> None:
        """Refuse these features, named in full, unless all that are new would fit."""
        new = set(features).difference(self.features)
        sensors = {split_feature(feature)[0] for feature in new} - self.entries.keys()
        if len(self.entries) + len(sensors) > self._max_sensors:
            why = f"max_sensors is {self._max_sensors}"
            raise NoRoom("too_many_sensors", f"no room for {len(sensors)} more sensors: {why}")
        limit, why = self._feature_limit
        if new and self._counted() + len(new) > limit:
            raise NoRoom("too_many_features", f"no room for {len(new)} more features: {why}")

    def fullness(self) -> float:
        """The share that is in use of the sensor limit or of the feature limit, if that is more."""
        return max(len(self.entries) / self._max_sensors, self._counted() / self._max_features)

    def find(self, sensor: str) -> RegisteredSensor:
        """Look a sensor up by its name in outputs, or else by the name that it sends."""
        if entry := self.entries.get(unquote(sensor)) or self.entries.get(sensor):
            return entry
        raise Refusal("unknown_sensor", f"there is no sensor {sensor[:40]!r}")

    def set_mode(self, entry: RegisteredSensor, mode: ReportingMode) -> None:
        if entry.mode != mode:
            self.revise()
        entry.mode, self.max_silence[entry.number] = mode, mode.max_silence or 0
        self.intervals[entry.number] = max(self.intervals[entry.number], mode.interval or 0)
        self.separate_channels[entry.number] = bool(mode.max_silence and mode.separate_channels)
        is_held = unquote(self.sensors[entry.number]) in self._held_names
        self.on_change[entry.number] = bool(mode.max_silence) or is_held

    def add(
        self, sensor: str, channels: Collection[str], derived: Mapping[str, str]
    ) -> RegisteredSensor:
        """Add channels, and features `derived` from the channels named; or refuse them all."""
        entry = self._reserve(
            sensor, names := dict.fromkeys([*channels, *derived]), *self._feature_limit
        )
        self.dormant[[entry.columns[name] for name in names]] = False
        self.on_change[entry.number] |= sensor in self._held_names
        for channel in channels:
            column = entry.channels[channel] = entry.columns[channel]
            self.parents[column], self.optional[column] = NONE, False
        for name, parent in derived.items():
            if name not in entry.channels:  # a reported channel keeps its name
                self.parents[entry.columns[name]] = entry.columns[parent]
        return entry

    def add_optional(self, wanted: Iterable[tuple[int, str]], room: int) -> list[int]:
        """Add up to so many new features from time, each with its parent and its short name.

        Returns their columns. One whose name is too long is left out.
        """
        owners, columns, parents = self.owners.tolist(), list[int](), []
        for parent, name in wanted:
            if len(columns) < room:
                with suppress(Refusal):
                    check_name("the channel", name)
                    entry = self.entries[unquote(self.sensors[owners[parent]])]
                    columns.append(self._place_feature(entry, name))
                    parents.append(parent)
        if columns:
            self.owners[columns], self.dormant[columns] = (
                self.owners[parents],
                self.dormant[parents],
            )
            self.optional[columns], self.parents[columns] = True, parents
            self.revise()
        return columns

    def add_built_in(self, sensor: str, names: Sequence[str]) -> Indices:
        """Its columns are never released. They are not channels, so each is its own parent."""
        self.built_in = self._place(sensor, self.sensors, self._free_numbers)
        columns = [
            self._place(f"{sensor}.{name}", self.features, self._free_columns) for name in names
        ]
        self.owners[columns], self.parents[columns] = self.built_in, columns
        self.optional[columns] = True
        self.revise()
        return np.array(columns, np.int64)

    def adopt(self, features: Sequence[str], without: Container[str]) -> Indices:
        """The column of each stored feature, dormant if it is new; or NONE if it can have none."""
        columns = np.full(len(features), NONE)
        for place, (sensor, name) in enumerate(map(split_feature, features)):
            entry = self.entries.get(sensor)
            if entry and name in entry.columns:
                columns[place] = entry.columns[name]
            elif sensor == CLOCK and features[place] in self.features:
                columns[place] = self.features.index(features[place])
            elif sensor and sensor not in without:
                with suppress(Refusal):
                    columns[place] = self._reserve(sensor, [name], *self._configured).columns[name]
                    self.dormant[columns[place]] = True
        return columns

    def release(self, columns: Indices, keep: Mask) -> Released:
        """Reset columns. Those to `keep` become dormant, and the rest are freed and returned."""
        owners, active = self.owners[columns], ~self.dormant
        active[columns] = False
        parents, optional = self.parents[columns], self.optional[columns]
        is_state = self.is_state[columns]
        keep = keep & ~(optional & np.isin(parents, columns[~keep]))
        released = Released(columns, np.setdiff1d(owners, self.owners[active]))
        for subscriber in self._subscribers:
            subscriber(released)
        for table in self._column_tables:
            table.reset(released.columns)
        for table in self._sensor_tables:
            table.reset(released.sensors)
        self.owners[columns[keep]], self.dormant[columns[keep]] = owners[keep], True
        self.is_state[columns[keep & is_state]] = True
        from_past = columns[keep & optional]
        self.parents[from_past], self.optional[from_past] = parents[keep & optional], True

        reset, freed, emptied = set(columns.tolist()), set(columns[~keep].tolist()), []
        for number in np.unique(owners).tolist():
            entry = self.entries[sensor := unquote(self.sensors[number])]
            entry.channels = {name: c for name, c in entry.channels.items() if c not in reset}
            entry.columns = {name: c for name, c in entry.columns.items() if c not in freed}
            if number in released.sensors:
                entry.mode = ReportingMode()
            if not entry.columns:
                emptied.append(self.entries.pop(sensor).number)
                self.sensors[number] = ""
        for column in freed:
            self.features[column] = ""
        self._free_columns += sorted(freed, reverse=True)
        self._free_numbers += emptied
        self.revise()
        return Released(columns[~keep], np.array(emptied, np.int64))

    def _counted(self) -> int:
        return len(self.features) - len(self._free_columns) - int(np.count_nonzero(self.optional))

    def _reserve(
        self, sensor: str, names: Collection[str], limit: int, reason: str
    ) -> RegisteredSensor:
        entry = self.entries.get(sensor)
        new = [name for name in names if not entry or name not in entry.columns]
        check_name("the sensor", sensor)
        if sensor == CLOCK:
            raise Refusal("bad_name", f"the name {CLOCK} is kept for the built-in clock")
        for name in new:
            check_name("the channel", name)
        if not entry and len(self.entries) >= self._max_sensors:
            raise NoRoom(
                "too_many_sensors",
                f"no room for the sensor {sensor!r}: max_sensors is {self._max_sensors}",
            )
        if new and self._counted() + len(new) > limit:
            raise NoRoom(
                "too_many_features",
                f"no room for new channels of {sensor!r}: {reason}",
            )
        if not entry:
            number = self._place(sensor_name(sensor), self.sensors, self._free_numbers)
            entry = self.entries[sensor] = RegisteredSensor(number, self.clock)
        columns = [self._place_feature(entry, name) for name in new]
        self.owners[columns] = entry.number
        self.is_state[columns] = [bool(split_state(name)) for name in new]
        self.revise()
        return entry

    def _place_feature(self, entry: RegisteredSensor, name: str) -> int:
        feature = f"{self.sensors[entry.number]}.{name}"
        column = entry.columns[name] = self._place(feature, self.features, self._free_columns)
        return column

    def _place(self, name: str, names: list[str], free: list[int]) -> int:
        """Put a name in a free place, or else at the end."""
        place = free.pop() if free else len(names)
        names[place : place + 1] = [name]
        self._cache.expire()
        return place
