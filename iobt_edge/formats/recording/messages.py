"""A recording as the MQTT messages that its sensors, and whoever labelled it, would have sent."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from difflib import get_close_matches

import orjson

from iobt_edge.protocol import LabelValue, Refusal, split_feature, topic_level

Message = tuple[str, bytes]  # topic and payload


class Messages:
    """Labels stop at row `stop_labels`, and each sensor in `silence` stops at its own row."""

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
                raise Refusal(
                    "bad_usage",
                    f"the recording has no sensor {sensor!r}; the nearest are {nearest}",
                )
        self._sensors = [
            (f"{sensor_root}/{_one_level(sensor)}", columns, silence.get(sensor, math.inf))
            for sensor, columns in channels.items()
        ]
        self._label_topic = label_topic
        self._stop_labels = stop_labels

    def of_row(self, row: int, values: Sequence[float], label: LabelValue | None) -> list[Message]:
        messages = []
        for topic, columns, silent_from in self._sensors:
            readings = {name: values[i] for name, i in columns.items() if not math.isnan(values[i])}
            if readings and row < silent_from:
                messages.append((topic, orjson.dumps(readings)))
        # With no readings of its own, the label would land on those of the row before.
        if messages and label is not None and row < self._stop_labels:
            messages.append((self._label_topic, orjson.dumps({"value": label})))
        return messages


def _one_level(sensor: str) -> str:
    return topic_level(sensor).replace("/", "%2F")
