"""Gets the engine's kernels ready before it has any work, and says which of them a site needs."""

from collections.abc import Collection

import numpy as np

from iobt_edge.kernels.loading import load_kernels
from iobt_edge.kernels.variants import Part
from iobt_edge.protocol import Kind, Label, ReportingMode
from iobt_edge.settings import EngineSettings, SensorSettings, TaskSettings


def warm_up() -> None:
    """Compile or load every kernel, so that none has to be while sensors are waiting."""
    load_kernels(set(Part))
    exercise(set(Part))  # for any that has been added since the list of them was recorded


def parts_used(settings: EngineSettings) -> set[Part]:
    parts = {Part(settings.kind_of(task)) for task in settings.tasks}
    if settings.window or any(sensor.window for sensor in settings.sensors.values()):
        parts.add(Part.WAVEFORMS)
    return parts


def exercise(parts: Collection[Part]) -> None:
    """Drive a small engine so that it calls every kernel of these parts, with every signature.

    `scripts/list-kernels` records what this reaches, so a new kernel must be reached from here.
    """
    from iobt_edge.engine import Engine  # which imports `warm_up` for its users

    times, values = np.arange(240), np.arange(720.0).reshape(-1, 3) % 7
    kinds = [kind for kind in Kind if Part(kind) in parts]
    tasks = {"first": TaskSettings(kind=kinds[0]), "second": TaskSettings(kind=kinds[-1])}
    settings = EngineSettings(tasks=tasks, sensors={"w": SensorSettings(window=8)})
    engine = Engine(settings, local_time=lambda times: times)
    labels = [*values[:40, 0].tolist(), *[None] * 200]
    if Part.WAVEFORMS in parts:
        engine.add_samples(["w.x", "w.y", "w.z"], times, values)
    engine.feed(["a", "b", "c"], times, values, dict.fromkeys(tasks, labels))
    engine.observe("d", {"x": 0}, mode=ReportingMode(max_silence=1, separate_channels=True))
    engine.tick(len(times))
    engine.observe("d", {"x": 1})
    for task in tasks:
        engine.label(task, Label(0), len(times))
