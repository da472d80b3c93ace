"""What is given up when the journal, the snapshots or the write budget are full."""

import time
from collections import Counter
from pathlib import Path

import pytest

from iobt_edge.daemon.persistence import snapshots as photographer
from iobt_edge.daemon.persistence import writer as keeper
from iobt_edge.protocol import Label, Refusal
from iobt_edge.settings import TaskSettings
from iobt_edge.store import write_buffer
from iobt_edge.store.retention import HOUR, StoredExample, surplus
from iobt_edge.store.snapshots import DAY, Cause, Snapshot, next_due, worth_keeping
from tests.support.gateway import Gateway


@pytest.fixture
def clock(monkeypatch):
    """The keeper's clock, which the test moves by adding to `ahead`."""

    class Clock:
        ahead = 0.0

        def monotonic(self):
            return time.monotonic() + self.ahead

    monkeypatch.setattr(keeper, "time", clock := Clock())
    return clock


def save(gateway):
    gateway.save()
    if developing := gateway.keeper.photographer._developing:
        gateway.do(developing)


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_flood_thins_itself_and_spares_rare_classes_and_quiet_hours():
    runs = [("rare", 0, 300), ("common", 0, 40), ("common", 5, 3000), ("wrong", 6, 100)]
    said = [(label, hour) for label, hour, count in runs for _ in range(count)]
    examples = [
        StoredExample(id, hour * HOUR, label, False, label == "wrong")
        for id, (label, hour) in enumerate(said)
    ]
    gone = set(surplus(examples, 1000, last_snapshotted_id=len(examples)))
    left = Counter(own for id, own in enumerate(said) if id not in gone)
    assert left == {("rare", 0): 300, ("common", 0): 40, ("common", 5): 660}
    assert gone.isdisjoint(range(3340 - 125, 3340))


def test_snapshots_stay_few_with_old_ones_among_them_however_often_labels_come():
    kept, serial = [], 0
    for age in range(0, 400 * DAY, 1800):
        if age >= next_due(kept):
            serial, cause = serial + 1, Cause.FULL if serial == 50 else Cause.ROUTINE
            kept = sorted(worth_keeping([*kept, Snapshot(serial, age, cause, 0, Path())]))
        assert len(kept) <= 9
    assert [own.serial for own in kept[:4]] == [1, 2, 3, 51]
    days = [(age - own.uptime) / DAY for own in kept]
    for newer, older in (0, 1), (7, 14), (90, 180):
        assert any(newer <= day <= older for day in days)


def test_a_flood_cannot_destroy_what_was_taught(tmp_path):
    gateway = Gateway(tmp_path, tasks={"default": TaskSettings(memory=256)})
    gateway.live(200, labels=True)
    save(gateway)
    gateway.keeper.photographer._labelled -= photographer.PAUSE
    save(gateway)
    for _ in range(20):
        gateway.live(200, labels={"shut": "open", "open": "shut"})
        save(gateway)
    assert gateway.sql("SELECT count(*) FROM readings")[0][0] <= 4 * 256
    assert gateway.accuracy() == 0

    snapshots = gateway.do(gateway.steward.snapshots())
    assert [(own["cause"], own["frames"]["default"]) for own in snapshots] == [
        ("routine", 200),
        ("full", 1000),
    ]
    gateway.do(gateway.steward.restore(snapshots[0]["name"], "default"))
    assert gateway.accuracy() == 1


def test_a_flood_spares_what_was_taught_since_the_last_snapshot(tmp_path):
    gateway = Gateway(tmp_path, tasks={"default": TaskSettings(memory=256)})
    for _ in range(6):  # the journal overflows, which takes the day's snapshot
        gateway.live(200, labels=True)
        save(gateway)
    gateway.live(30, labels=True, doors=["ajar"])
    start = gateway.unix_now + 0.5
    for _ in range(15):
        gateway.live(200, labels={"shut": "ajar", "open": "ajar"})
        save(gateway)
    gateway.do(gateway.steward.take_back("default", start, gateway.unix_now + 0.5))
    assert gateway.steward.tasks()["default"]["classes"]["ajar"] == 30


def test_an_idle_daemon_writes_nothing_though_sensors_come_and_go(tmp_path, clock):
    gateway = Gateway(tmp_path)
    gateway.live(100, labels=True)
    for _ in range(2):
        save(gateway)
        clock.ahead += 10
    before = files(tmp_path)
    for silent in [False, True] * 5:
        gateway.faults = {"b": lambda _: None} if silent else {}
        gateway.live(40)
        clock.ahead += 1000
        save(gateway)
    assert files(tmp_path) == before


def test_labels_from_a_sensor_are_saved_in_batches_within_the_budget(tmp_path, clock):
    tasks = {"default": TaskSettings(label_from="best.level", memory=256)}
    gateway = Gateway(tmp_path, tasks=tasks, write_budget=2)
    writes = 0
    for _ in range(24 * 12):
        gateway.live(20)
        clock.ahead += 300
        before = gateway.keeper.health()["written_bytes"]
        save(gateway)
        writes += gateway.keeper.health()["written_bytes"] > before
    assert 10 < writes <= 110
    assert 0.5e6 < gateway.keeper.health()["written_bytes"] <= 2e6
    gateway = gateway.restarted(politely=False)
    assert gateway.live(10)[-1][1].prediction == pytest.approx(2, abs=0.3)


def test_labels_are_refused_once_too_many_wait_for_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(write_buffer, "MAX_WAITING", 2000)
    gateway = Gateway(tmp_path)
    gateway.live(20, labels=True)
    with pytest.raises(Refusal, match="faster than the disk"):
        gateway.keeper.check_room()
    gateway.engine.label("default", Label("open", duration=100), gateway.now)
    gateway.live(50)
    save(gateway)
    gateway.keeper.check_room()
    health = gateway.keeper.health()
    assert (health["frames"] + health["lost"], health["unsaved"]) == (70, 0)
    assert health["lost"] > 0
