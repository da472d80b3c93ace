"""What every feature transform must do, checked through the engine."""

import numpy as np
import pytest

from iobt_edge.engine import Engine
from iobt_edge.features import derived
from iobt_edge.features.temporal.transform import TemporalTransform
from iobt_edge.features.waveform.transform import WaveformTransform
from iobt_edge.journal import Examples
from iobt_edge.protocol import Label
from iobt_edge.settings import EngineSettings
from tests.support.recordings import play, taught_until
from tests.support.toys.lag import Lag

ROWS = 120
SETTINGS = EngineSettings(sensors={"wave": {"window": 8}, "other_wave": {"window": 8}})


@pytest.fixture(params=[*derived.TRANSFORMS, Lag], autouse=True)
def transform(request, monkeypatch):
    registered = dict.fromkeys([WaveformTransform, TemporalTransform, request.param])
    monkeypatch.setattr(derived, "TRANSFORMS", list(registered))
    return request.param


@pytest.fixture
def values():
    """For a plain sensor, a sampled one with two channels, and a bystander."""
    return np.random.default_rng(0).uniform(1, 2, (ROWS, 4))


def feed(values, engine=None, block=ROWS, delay=0, start=0, names=("plain", "wave")):
    """Every feature of every labelled frame, by name and seq."""
    engine = engine or Engine(SETTINGS, journal=True)
    for first in range(0, len(values), block):
        rows = values[first : first + block]
        times = start + first + np.arange(len(rows))
        engine.add_samples([f"{names[1]}.x", f"{names[1]}.y"], times, rows[:, 1:3])
        labels = {"default": ["on"] * len(rows)}
        engine.feed([f"{names[0]}.x", "bystander.x"], times, rows[:, [0, 3]], labels, delay)
    return journalled(engine)


def journalled(engine):
    return {
        (name, seq): value
        for entry in engine.take_entries()
        if isinstance(entry, Examples)
        for seq, row in zip(entry.examples["seq"].tolist(), entry.values.tolist(), strict=True)
        for name, value in zip(entry.features, row, strict=True)
        if not np.isnan(value)
    }


def where(features, keep):
    return {key: value for key, value in features.items() if keep(*key)}


def test_it_derives_features_that_are_not_counted_as_raw(values, transform):
    engine = Engine(SETTINGS, journal=True)
    names = {name for name, _ in feed(values, engine)}
    raw = {
        name for sensor in ("plain", "wave", "bystander") for name in engine.raw_features(sensor)
    }
    summaries = {f"wave.{axis}.{summary}" for axis in "xy" for summary in ("mean", "std")}
    assert raw == {"plain.x", "bystander.x", *summaries}
    assert ("plain.x.lag" if transform is Lag else "wave.x.max") in names - raw


@pytest.mark.parametrize("block", [1, 7])
def test_features_are_the_same_for_any_block_size(values, block):
    assert feed(values, block=block) == feed(values)


def test_no_feature_depends_on_a_later_reading(values):
    changed = np.vstack([values[:60], values[:59:-1]])
    before, after = (where(feed(rows), lambda _, seq: seq < 60) for rows in (values, changed))
    assert before == after


def test_no_feature_depends_on_another_sensor(values):
    changed = np.column_stack([values[:, :3], values[::-1, 3]])
    first, second = (
        where(feed(rows), lambda name, _: not name.startswith("bystander."))
        for rows in (values, changed)
    )
    assert first == second


def test_a_late_label_gets_the_features_that_a_prompt_one_would(values):
    assert feed(values, delay=30) == where(feed(values), lambda _, seq: seq < ROWS - 30)


def test_a_label_on_the_open_frame_gets_the_features_of_that_frame(values):
    engine = Engine(SETTINGS, journal=True)
    feed(values[:-1], engine)
    engine.observe("plain", {"x": values[-1, 0]})
    engine.label("default", Label("on"), ROWS - 1)
    early, closed = (
        where(features, lambda name, seq: name.startswith("plain.") and seq == ROWS - 1)
        for features in (journalled(engine), feed(values))
    )
    assert early == closed != {}


def test_features_are_missing_while_their_sensor_is(values):
    values[40:80, :3] = np.nan
    assert {name.split(".")[0] for name, seq in feed(values) if 50 <= seq < 80} == {"bystander"}


def test_a_sensor_in_reused_columns_inherits_nothing(values):
    newcomers = "other", "other_wave"
    outcomes = []
    for earlier in values, values[::-1]:
        engine = Engine(SETTINGS, journal=True)
        feed(np.column_stack([earlier[:, :3], values[:, 3]]), engine)
        engine.forget("plain", ROWS)
        engine.forget("wave", ROWS)
        outcomes.append(feed(values, engine, start=ROWS, names=newcomers))
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize("transform", [Lag], indirect=True)
def test_a_task_learns_from_a_registered_transform():
    level = np.random.default_rng(0).integers(2, size=600)
    truth = np.roll(level, 1)
    outcome = play({"switch.level": 1.0 * level}, taught_until(truth, 400))
    assert next(iter(outcome.selection.relevance)) == "switch.level.lag"
    assert outcome.accuracy(truth, slice(400, None)) == 1
