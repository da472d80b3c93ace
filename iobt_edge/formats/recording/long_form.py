"""Turns long form into a wide table: a column for each series, and a row for each time."""

import re
from collections.abc import Iterator, Sequence

from iobt_edge.formats.recording import names
from iobt_edge.formats.recording.entities import entities_among
from iobt_edge.formats.recording.layout import Layout, heading
from iobt_edge.formats.recording.table import Table
from iobt_edge.formats.recording.timeline import Series, TimedRow, Timeline, Wide
from iobt_edge.protocol import DEFAULT_CHANNEL, sensor_name

MAX_SERIES = 20_000
BAD_QUALITY = "bad quality"  # replaces a value that the historian does not vouch for

Key = tuple[str, ...]

_WHOLE = re.compile(r"^(\d+)\.0$")


class LongForm:
    def __init__(self, table: Table, layout: Layout) -> None:
        self._table, self._layout = table, layout
        stems = {column: names.stem(table.names[column]) for column in layout.readings}
        values = (c for name in names.VALUES for c in layout.readings if stems[c] == name)
        self._value = next(values, None)
        if len(layout.readings) == 1 and "." not in table.names[layout.readings[0]]:
            self._value = layout.readings[0]
        about_value = names.QUALITIES | names.ANNOTATIONS if self._value is not None else ()
        self.annotations = [c for c in stems if stems[c] in about_value and c != self._value]
        self._qualities = [c for c in self.annotations if stems[c] in names.QUALITIES]
        self._columns = [column for column in layout.readings if column not in self.annotations]
        self._places: dict[tuple[Key, int], int] = {}  # in a wide row, by key and column

    def widened(self, timeline: Timeline) -> Wide:
        self._rows = timeline.sorted(visit=self._note_series)
        series = self._series()
        if (label := self._layout.label) is not None:
            name = self._table.names[label]
            series.append(Series(len(series), name, name, self._table.place(label)))
        return Wide(series, self._wide_rows(), lambda: (row[1:] for row in self._wide_rows()))

    def _key(self, cells: Sequence[str]) -> Key:
        """A spreadsheet may have turned the tag 1 into 1.0."""
        return tuple([_WHOLE.sub(r"\1", cells[column].strip()) for column in self._layout.keys])

    def _note_series(self, cells: Sequence[str]) -> None:
        key = self._key(cells)
        for column in self._columns:
            if cells[column].strip():
                self._places.setdefault((key, column), len(self._places))
        if len(self._places) > MAX_SERIES:
            advice = "name the columns that tell the sensors apart with --series"
            raise self._table.refusal(f"there are over {MAX_SERIES:,} series; {advice}")

    def _wide_rows(self) -> Iterator[TimedRow]:
        """A series that has two values at one time starts another row, so that neither is lost."""
        now, wide, label = None, [""], self._layout.label
        for time, _, cells in self._rows:
            key = self._key(cells)
            is_bad = any(cells[c].strip().lower().startswith("bad") for c in self._qualities)
            values = {
                self._places[key, column]: BAD_QUALITY if is_bad else cells[column]
                for column in self._columns
                if cells[column].strip()
            }
            if time != now or any(wide[place] for place in values):
                if now is not None:
                    yield now, 0, wide
                now, wide = time, [""] * (len(self._places) + 1)
            for place, value in values.items():
                wide[place] = value
            if label is not None and cells[label].strip():
                wide[-1] = cells[label]
        if now is not None:
            yield now, 0, wide

    def _series(self) -> list[Series]:
        stems = [names.stem(self._table.names[column]) for column in self._layout.keys]
        keys = list(dict.fromkeys(key for key, _ in self._places))
        channel_parts = [part for part, stem in enumerate(stems) if stem in names.CHANNEL_KEYS]
        sensor_parts = [part for part in range(len(stems)) if part not in channel_parts]
        if not sensor_parts:
            sensor_parts, channel_parts = channel_parts, []
        sensor_parts = _fewest(sorted(sensor_parts, key=lambda p: _rank(stems[p])), keys)
        owners = {key: _joined(key, sensor_parts) for key in keys}
        is_history = stems == ["entity_id"] and all("." in name for name in owners.values())
        features = entities_among(list(owners.values()), certain=is_history)
        are_paths = len({name.partition(".")[0] for name in owners.values()}) == 1
        series = []
        for (key, column), place in self._places.items():
            owner = owners[key]
            own = "" if column == self._value else heading(self._table, column)
            parts = _joined(key, channel_parts), own.removeprefix("payload.")
            channel = ".".join(part for part in parts if part not in ("", DEFAULT_CHANNEL))
            name = f"{owner}.{channel}" if channel else owner
            if owner in features:
                feature = name.replace(owner, features[owner], 1)
            elif channel:
                feature = f"{sensor_name(owner)}.{channel}"
            else:
                feature = _as_path(owner) if are_paths else owner
            series.append(Series(place, name, feature, f"series {name[:60]!r}", is_history))
        return series


def _rank(stem: str) -> tuple[bool, bool]:
    """Of a key column as the sensor's name. InfluxDB's measurement is often a unit or a type."""
    return stem not in names.SENSOR_KEYS, stem == "measurement"


def _fewest(parts: Sequence[int], keys: Sequence[Key]) -> list[int]:
    """One part of the keys that tells the sensors apart, or else all those that vary."""
    sensors = {tuple(key[part] for part in parts) for key in keys}
    counts = {part: len({key[part] for key in keys}) for part in parts}
    enough = [part for part in parts if counts[part] == len(sensors)]
    return enough[:1] or [part for part in parts if counts[part] > 1]


def _joined(key: Key, parts: Sequence[int]) -> str:
    return "/".join(key[part] for part in parts if key[part])


def _as_path(tag: str) -> str:
    """Where all tags start alike, as Plant.Pump1.Flow does, only the last part is the channel."""
    sensor, _, channel = tag.rpartition(".")
    return f"{sensor_name(sensor)}.{channel}" if "." in sensor else tag
