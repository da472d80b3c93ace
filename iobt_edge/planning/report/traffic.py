"""What a recording's sensors would send over MQTT."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from iobt_edge.formats.recording.reader import Recording
from iobt_edge.protocol import sensor_name, split_feature

MESSAGE_BYTES = 4 + len("sensors/") + len("{")  # MQTT's header, and all but the sensor's name
NUMBER_BYTES = 8
READING_BYTES = len('"":,') + NUMBER_BYTES  # all but the channel's name
OUTAGE = 10  # usual steps between rows: time beyond this is not counted


@dataclass(frozen=True)
class Traffic:
    rates: dict[str, float]  # by sensor, in bytes a second
    step: float  # the usual seconds between rows
    is_step_assumed: bool  # the recording has no times that differ, so the step is the period


def traffic(recording: Recording, period: float) -> Traffic:
    """One JSON message for each row that a sensor has readings in."""
    names = [split_feature(feature) for feature in recording.features]
    columns: dict[str, list[int]] = {}
    for column, (sensor, _) in enumerate(names):
        columns.setdefault(sensor_name(sensor), []).append(column)
    sizes = np.array([READING_BYTES + len(channel.encode()) for _, channel in names])
    sent, usual, seconds, last = Counter[str](), list[float](), 0.0, np.nan
    for block in recording.blocks():
        present = ~np.isnan(block.values)
        for sensor, its_columns in columns.items():
            messages = present[:, its_columns].any(axis=1).sum()
            readings = present[:, its_columns].sum(axis=0) @ sizes[its_columns]
            sent[sensor] += int(messages * (MESSAGE_BYTES + len(sensor.encode())) + readings)
        steps, last = np.diff(block.times, prepend=last), block.times[-1]
        if len(steps := steps[steps > 0]):
            usual.append(float(np.median(steps)))
            seconds += steps.clip(max=OUTAGE * usual[-1]).sum()
    step = float(np.median(usual or [period]))
    rates = {sensor: size / (seconds + step) for sensor, size in sent.items()}
    return Traffic(rates, step, is_step_assumed=not (recording.has_times and usual))
