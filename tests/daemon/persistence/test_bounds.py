"""What is given up when the journal, the snapshots or the write budget are full."""

from collections import Counter
from pathlib import Path

import pytest

from iobt_edge.daemon.persistence.snapshots import PAUSE
from iobt_edge.protocol import Label, Refusal
from iobt_edge.settings import TaskSettings
from iobt_edge.store import write_buffer
from iobt_edge.store.retention import HOUR, StoredExample, surplus
from iobt_edge.store.snapshots import DAY, Cause, Snapshot, next_due, worth_keeping
from tests.support.gateway import Gateway


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_flood_thins_itself_and_spares_rare_classes_and_quiet_hours():
    runs = [("rare", 0, 300), ("common", 0, 40), ("common", 5, 3000), ("wrong", 6, 100)]
    labels = [(label, hour) for label, hour, count in runs for _ in range(count)]
    examples = [
        StoredExample(id, hour * HOUR, label, False, label == "wrong")
        for id, (label, hour) in enumerate(labels)
    ]
    gone = set(surplus(examples, 1000, last_snapshotted_id=len(examples)))
    left = Counter(each for id, each in enumerate(labels) if id not in gone)
    assert left == {("rare", 0): 300, ("common", 0): 40, ("common", 5): 660}
    assert gone.isdisjoint(range(3340 - 125, 3340))


def test_snapshots_stay_few_with_old_ones_among_them_however_often_labels_come():
    kept, serial = [], 0
    for uptime in range(0, 400 * DAY, 1800):
        if uptime >= next_due(kept):
            serial, cause = serial + 1, Cause.FULL if serial == 50 else Cause.ROUTINE
            kept = sorted(worth_keeping([*kept, Snapshot(serial, uptime, cause, 0, Path())]))
        assert len(kept) <= 9
    assert [each.serial for each in kept[:4]] == [1, 2, 3, 51]
    days = [(uptime - each.uptime) / DAY for each in kept]
    for newer, older in (0, 1), (7, 14), (90, 180):
        assert any(newer <= day <= older for day in days)


def test_a_flood_cannot_destroy_what_was_taught(tmp_path):
    gateway = Gateway(tmp_path, tasks={"default": TaskSettings(memory=256)})
    gateway.live(200, labels=True)
    gateway.save()
    gateway.ahead += PAUSE
    gateway.save()
    for _ in range(20):
        gateway.live(200, labels={"shut": "open", "open": "shut"})
        gateway.save()
    assert gateway.sql("SELECT count(*) FROM readings")[0][0] <= 4 * 256
    assert gateway.accuracy() == 0

    snapshots = gateway.command("snapshots")
    assert [(each["cause"], each["frames"]["default"]) for each in snapshots] == [
        ("routine", 200),
        ("full", 1000),
    ]
    gateway.command("restore", name=snapshots[0]["name"], task="default")
    assert gateway.accuracy() == 1


def test_a_flood_spares_what_was_taught_since_the_last_snapshot(tmp_path):
    gateway = Gateway(tmp_path, tasks={"default": TaskSettings(memory=256)})
    for _ in range(6):  # the journal overflows, which takes the day's snapshot
        gateway.live(200, labels=True)
        gateway.save()
    gateway.live(30, labels=True, doors=["ajar"])
    start = gateway.unix_now + 0.5
    for _ in range(15):
        gateway.live(200, labels={"shut": "ajar", "open": "ajar"})
        gateway.save()
    gateway.command("take-back", start=start, end=gateway.unix_now + 0.5)
    assert gateway.task()["classes"]["ajar"] == 30


def test_an_idle_daemon_writes_nothing_though_sensors_come_and_go(tmp_path):
    gateway = Gateway(tmp_path)
    gateway.live(100, labels=True)
    for _ in range(2):
        gateway.save()
        gateway.ahead += 10
    before = files(tmp_path)
    for silent in [False, True] * 5:
        gateway.faults = {"b": lambda _: None} if silent else {}
        gateway.live(40)
        gateway.ahead += 1000
        gateway.save()
    assert files(tmp_path) == before


def test_labels_from_a_sensor_are_saved_in_batches_within_the_budget(tmp_path):
    tasks = {"default": TaskSettings(label_from="best.level", memory=256)}
    gateway = Gateway(tmp_path, tasks=tasks, write_budget=2)
    writes = 0
    for _ in range(24 * 12):
        gateway.live(20)
        gateway.ahead += 300
        before = gateway.writer.health()["written_bytes"]
        gateway.save()
        writes += gateway.writer.health()["written_bytes"] > before
    assert 10 < writes <= 110
    assert 0.5e6 < gateway.writer.health()["written_bytes"] <= 2e6
    gateway = gateway.restarted(politely=False)
    assert gateway.live(10)[-1][1].prediction == pytest.approx(2, abs=0.3)


def test_labels_are_refused_once_too_many_wait_for_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(write_buffer, "MAX_WAITING", 2000)
    gateway = Gateway(tmp_path)
    gateway.live(20, labels=True)
    with pytest.raises(Refusal, match="faster than the disk"):
        gateway.writer.check_room()
    gateway.engine.label("default", Label("open", duration=100), gateway.now)
    gateway.live(50)
    gateway.save()
    gateway.writer.check_room()
    health = gateway.writer.health()
    assert (health["frames"] + health["lost"], health["unsaved"]) == (70, 0)
    assert health["lost"] > 0
