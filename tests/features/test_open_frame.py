"""Messages that are queued as bytes give the frame that taking them one by one would."""

import math
from collections import Counter, defaultdict
from functools import partial
from types import MappingProxyType

import numpy as np
import pytest

from iobt_edge.engine import Engine
from iobt_edge.features.block import FrameBlock
from iobt_edge.features.open_frame import MAX_QUEUED, OpenFrame
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.journal import Examples
from iobt_edge.protocol import Label, ReportingMode

MODES = {"meter": ReportingMode(), "switch": ReportingMode(max_silence=60)}


@pytest.mark.parametrize("count", [1, 30, MAX_QUEUED])
def test_a_frame_has_the_last_readings_their_changes_and_what_was_voided(count):
    rng, registry = np.random.default_rng(count), FeatureRegistry(2, 6)
    frame, sent = OpenFrame(registry), [[] for _ in range(6)]
    for sensor, mode in MODES.items():
        registry.set_mode(registry.add(sensor, "xyz", {}), mode)
    for sensor in rng.choice([*MODES], count).tolist():
        names = rng.permutation([*"xyz"])[: rng.integers(1, 4)].tolist()
        readings = {name: [0, 1.5, math.nan, 10**400][rng.integers(4)] for name in names}
        if not frame.add_alike(sensor, readings, MODES[sensor], 0):
            frame.add(sensor, readings)
        for name, value in readings.items():
            sent[registry.entries[sensor].channels[name]].append(value)
    pulses = frame.pulses()["count"].tolist()
    frame.close(block := FrameBlock(1, registry))

    valid = [[value for value in column if value in (0, 1.5)] for column in sent]
    np.testing.assert_array_equal(block.readings[0], [[math.nan, *each][-1] for each in valid])
    assert pulses == [np.count_nonzero(np.diff(each)) for each in valid]
    voided = [bool(column) and column[-1] not in (0, 1.5) for column in sent[3:]]
    assert block.voided.tolist() == [False] * 3 + voided
    assert np.isnan(frame.readings()).all()


@pytest.mark.parametrize("kind", [dict, partial(defaultdict, float), Counter, MappingProxyType])
def test_a_message_with_as_many_channels_as_the_last_but_other_ones_is_read_as_it_is(kind):
    registry, mode = FeatureRegistry(1, 3), ReportingMode()
    frame = OpenFrame(registry)
    registry.set_mode(registry.add("meter", "xyz", {}), mode)
    for readings in {"x": 1, "y": 2}, {"y": 3, "x": 4}, {"z": 5, "y": 6}:
        if not frame.add_alike("meter", kind(readings), mode, 0):
            frame.add("meter", kind(readings))
    assert frame.readings().tolist() == [[4, 6, 5]]


def test_a_message_like_the_last_revives_a_sensor_that_was_lost_in_between():
    engine = Engine()
    engine.observe("door", {"open": 0})
    engine.lose("door")
    engine.observe("door", {"open": 1})
    engine.tick(0)
    assert not engine.sensors_without_values()


def test_a_message_like_the_last_goes_to_new_columns_once_its_sensor_was_forgotten():
    engine = Engine(journal=True)
    engine.observe("old", {"x": 1})
    engine.tick(0)
    engine.forget("old", 0)
    engine.observe("new", {"x": 2})
    engine.observe("old", {"x": 3})
    engine.label("default", Label("on"), 1)
    [entry] = [entry for entry in engine.take_entries() if isinstance(entry, Examples)]
    readings = dict(zip(entry.features, entry.values[0].tolist(), strict=True))
    assert (readings["new.x"], readings["old.x"]) == (2, 3)


def test_examples_that_wait_for_a_refit_keep_their_own_readings():
    engine, jobs = Engine(background=True), []
    engine.observe("meter", {"x": 0})
    engine.label("default", Label("on", duration=100), 0)
    for time in range(20):
        engine.observe("meter", {"x": time})
        engine.tick(time)
        jobs += engine.take_jobs()
    [job] = jobs
    job.run()
    engine.finish(job)
    assert engine.task("default").remembered(["meter.x"])[:, 0].tolist() == [*range(20)]
