"""Features from a channel's past, through a live engine."""

import numpy as np
import pytest

from iobt_edge.engine import Engine
from iobt_edge.protocol import Decision, Label, Refusal, ReportingMode
from iobt_edge.settings import EngineSettings
from tests.support.features import features_now, from_time, rows_of

ON_CHANGE = ReportingMode(max_silence=86_400)


def door_site(frames=10, **settings):
    """A door that has been shut for some frames, a second apart from 0."""
    engine = Engine(EngineSettings(**settings), journal=True)
    engine.observe("door", {"open": 0}, mode=ON_CHANGE)
    for time in range(frames):
        engine.tick(time)
    return engine


def report(engine, *values):
    for value in values:
        engine.observe("door", {"open": value}, mode=ON_CHANGE)


def restarted(engine, offset=0.0, journal=(), **settings):
    """The next run, on a clock that is `offset` ahead."""
    successor = Engine(EngineSettings(**settings), journal=True)
    successor.restore(engine.save(1e9, reference=True), lambda _: journal, offset - 1e9)
    return successor


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize(
    ("values", "changes"),
    [([0], 0), ([1], 1), ([1, 0], 2), ([0, 1], 1), ([0, 1, 1, 0], 2), ([1, 0, 1], 3)],
)
def test_every_change_within_a_frame_counts_once(values, changes, closed):
    engine = door_site()
    report(engine, *values)
    features_now(engine, 10)
    if closed:
        engine.tick(10)
    features = features_now(engine, 10)
    assert features["door.open.changes_8s"] == changes
    assert (features["door.open.since_change"] == 0) == (changes > 0)
    engine.tick(10)
    report(engine, values[-1])
    assert features_now(engine, 18)["door.open.changes_8s"] == changes / 2


def test_a_reading_that_fails_its_checks_is_no_change():
    engine = Engine(EngineSettings(ranges={"*": (0, 1)}), journal=True)
    for time, values in enumerate([[0], [0, 7], [0]]):
        for value in values:
            engine.observe("door", {"open": value})
        engine.tick(time)
    assert features_now(engine, 2)["door.open.changes_8s"] == 0


def test_held_readings_teach_at_doubling_intervals():
    engine = door_site()
    report(engine, 1)
    engine.label("default", Label("open", duration=1000), 9.5)
    arrivals = engine.progress().reading_version
    for time in range(10, 300):
        engine.tick(time)
    ages = [row["door.open.since_change"] for row in rows_of(engine.take_entries())]
    assert ages == [0, 2, 4, 8, 16, 32, 64, 128, 256]
    assert engine.task("default").class_sizes().tolist() == [len(ages)]
    assert engine.progress().reading_version == arrivals


@pytest.mark.parametrize("offset", [0, -5000, 5000])
def test_a_restart_leaves_the_features_as_they_would_have_been(offset):
    engine = door_site()
    report(engine, 1, 0, 1)
    engine.tick(10)
    successor = restarted(engine, offset)
    engine.tick(40)
    successor.tick(40 + offset)
    assert features_now(successor, 40 + offset) == pytest.approx(features_now(engine, 40))


def test_a_clock_that_is_set_back_in_a_restart_gives_no_negative_age():
    engine = door_site()
    report(engine, 1)
    engine.tick(10)
    engine.tick(15)
    (successor := restarted(engine)).tick(-1000)
    assert features_now(successor, -1000)["door.open.since_change"] == 5


def test_a_change_of_period_keeps_the_features_whose_spans_remain():
    engine = door_site()
    report(engine, 1)
    engine.label("default", Label("open"), 10)
    engine.tick(10)
    successor = restarted(engine, journal=engine.take_entries(), period=10)
    engine.tick(20)
    successor.tick(20)
    before, after = features_now(engine, 20), features_now(successor, 20)
    kept = {name: x for name, x in before.items() if not name.endswith(("_2s", "_8s"))}
    assert after == pytest.approx(kept)


def test_a_journal_without_them_still_teaches():
    rng, old = np.random.default_rng(0), Engine(journal=True)
    truth = np.repeat(rng.integers(2, size=40), 10)
    values = truth[:, None] + rng.normal(0, 0.1, (400, 2))
    old.limit_features(100, "", from_time=0)
    old.feed(["a.x", "b.x"], range(200), values[:200], {"default": truth[:200].tolist()})
    journal = old.take_entries()
    assert not from_time(rows_of(journal)[-1])
    events = (engine := restarted(old, journal=journal)).feed(
        ["a.x", "b.x"], range(200, 400), values[200:]
    )
    votes = [event.vote for event in events if hasattr(event, "vote")]
    assert votes[20:] == [str(code) for code in truth[220:]]
    assert from_time(features_now(engine, 400))


def test_stored_features_are_not_channels_and_take_none_of_their_room():
    engine = door_site(max_features=2)
    names = features_now(engine, 9).keys()
    engine.label("default", Label("shut"), 9)
    successor = restarted(engine, journal=engine.take_entries(), max_features=2)
    assert successor.raw_features("door") == ["door.open"]
    successor.observe("lamp", {"on": 1})
    with pytest.raises(Refusal, match="max_features"):
        successor.observe("lamp", {"level": 1})
    successor.tick(10)
    assert names < features_now(successor, 10).keys()
    saved = successor.save(reference=True).reference
    assert saved["features"].tolist() == ["door.open", "lamp.on"]


def test_a_reported_channel_keeps_a_name_that_a_feature_has():
    engine = door_site()
    engine.observe("door", {"open.mean_8s": 42}, mode=ON_CHANGE)
    engine.tick(10)
    (successor := restarted(engine)).tick(11)
    assert features_now(successor, 11)["door.open.mean_8s"] == 42
    assert successor.raw_features("door") == ["door.open", "door.open.mean_8s"]


def test_features_are_lost_masked_and_restarted_with_their_sensor():
    engine = door_site()

    def frame(time):
        engine.observe("lamp", {"on": 1})
        engine.tick(time)
        return features_now(engine, time)

    def remembered():
        """How many features each example in memory has."""
        values = engine.task("default").memories()[0].examples().frames.values
        return np.count_nonzero(~np.isnan(values), axis=1).tolist()

    whole = len(frame(10))
    engine.lose("door")
    assert {name.split(".")[0] for name in frame(11)} == {"lamp"}
    engine.decide("door", Decision.QUARANTINE, "", 11)
    report(engine, 1, 0, 1)
    frame(12)
    assert remembered() == [whole, whole / 2, whole / 2]

    engine.decide("door", Decision.RELEASE, "", 12)
    report(engine, 0)
    repaired = frame(13)
    assert repaired["door.open.mean_2h"] == repaired["door.open.changes_2h"] == 0
    assert remembered() == [whole, whole / 2, whole / 2, whole]
