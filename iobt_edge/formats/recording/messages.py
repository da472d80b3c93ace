"""Converts a recording's rows to the MQTT messages of readings and labels that `publish` sends."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from difflib import get_close_matches

import orjson

from iobt_edge.protocol import LabelValue, Refusal, split_feature, topic_level


class RowEncoder:
    """Labels stop at row `stop_labels`. `silence` gives the row at which a sensor stops."""

    def __init__(
        self,
        features: Sequence[str],
        sensor_root: str,
        label_topic: str,
        stop_labels: float = math.inf,
        silence: Mapping[str, int] = {},
    ) -> None:
        channels: dict[str, dict[str, int]] = defaultdict(dict)
        for column, feature in enumerate(features):
            sensor, channel = split_feature(feature)
            channels[sensor][channel] = column
        for sensor in silence:
            if sensor not in channels:
                nearest = ", ".join(get_close_matches(sensor, channels, cutoff=0))
                message = f"the recording has no sensor {sensor!r}; the nearest are {nearest}"
                raise Refusal("bad_usage", message)
        self._sensors = []
        for sensor, columns in channels.items():
            topic = f"{sensor_root}/{topic_level(sensor).replace('/', '%2F')}"  # one level
            self._sensors.append((topic, columns, silence.get(sensor, math.inf)))
        self._label_topic = label_topic
        self._stop_labels = stop_labels

    def encode(
        self, row: int, values: Sequence[float], label: LabelValue | None
    ) -> list[tuple[str, bytes]]:
        messages = []
        for topic, columns, silent_from in self._sensors:
            readings = {name: values[i] for name, i in columns.items() if not math.isnan(values[i])}
            if readings and row < silent_from:
                messages.append((topic, orjson.dumps(readings)))
        # Without readings in this row, the daemon would apply the label to the previous row's.
        if messages and label is not None and row < self._stop_labels:
            messages.append((self._label_topic, orjson.dumps({"value": label})))
        return messages
