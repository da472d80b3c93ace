"""What is given up when the journal, the snapshots or the write budget are full."""

import random
import re
import tracemalloc
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from iobt_edge.daemon.persistence.snapshots import PAUSE
from iobt_edge.durations import DAY, HOUR
from iobt_edge.journal import EXAMPLE, Checkpoint, Contradicted, Examples
from iobt_edge.protocol import Label, Refusal
from iobt_edge.settings import EngineSettings, TaskSettings
from iobt_edge.store import write_buffer
from iobt_edge.store.retention import StoredExample, permanent, surplus
from iobt_edge.store.snapshots import Cause, Snapshot, next_due, worth_keeping
from iobt_edge.store.store import Store
from iobt_edge.store.write_buffer import RUNNING_BATCH
from iobt_edge.store.writer import StoreWriter
from tests.support.gateway import Gateway

SMALL = {"default": TaskSettings(memory=256)}


def example(seq, readings, label="a"):
    row = np.array([(seq, seq, seq, label, None, None, True)], EXAMPLE)
    return Examples("default", None, list(readings), row, np.float32([list(readings.values())]))


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_flood_thins_itself_and_spares_rare_classes_and_quiet_hours():
    runs = [("rare", 0, 300), ("common", 0, 40), ("common", 5, 3000), ("wrong", 6, 100)]
    labels = [(label, hour) for label, hour, count in runs for _ in range(count)]
    examples = [
        StoredExample(id, id, id, hour * HOUR, label, False, label == "wrong")
        for id, (label, hour) in enumerate(labels)
    ]
    gone = surplus(examples, memory=256)
    left = Counter(each for id, each in enumerate(labels) if id not in gone)
    assert left == {("rare", 0): 300, ("common", 0): 40, ("common", 5): 556}
    assert gone.isdisjoint(range(3340 - 112, 3340))


@pytest.mark.parametrize("taught", [200, 900, 20_000])
def test_no_flood_thins_the_permanent_examples_that_came_before_it(taught):
    rng, journal = random.Random(taught), []

    def add(id, label):
        journal.append(StoredExample(id, id, id, id * 60, label, rng.random() < 0.5, False))
        if len(journal) > 4 * 256:
            gone = surplus(journal, memory=256)
            journal[:] = [example for example in journal if example.id not in gone]

    for id in range(taught):
        add(id, "new" if id >= taught - 30 else rng.choice("ab"))
    before = permanent(journal, memory=256)
    assert before >= {*range(min(taught, 256)), *range(taught - 30, taught)}
    for id in range(taught, taught + 20_000):
        add(id, rng.choice(["a", "b", "new", f"junk {id % 61}"]))
    assert before <= {example.id for example in journal}


def test_a_corrected_label_does_not_come_back_when_its_correction_is_thinned(tmp_path):
    gateway = Gateway(tmp_path, tasks=SMALL)
    gateway.live(600, labels={"shut": "wrong", "open": "wrong"})
    gateway.now += 1
    sent = gateway.unix_now
    gateway.teach("default", Label("right", start=gateway.now - 700, end=gateway.now))
    gateway.save()
    gateway = gateway.restarted()
    assert gateway.task()["classes"].get("wrong", 0) == 0
    gateway.command("take-back", start=sent - 0.5, end="now", sent=True)
    assert gateway.task()["classes"] == {"wrong": 256}


def test_names_that_come_and_go_neither_pile_up_nor_widen_rows(tmp_path):
    with closing(StoreWriter(tmp_path, EngineSettings(tasks=SMALL))) as writer:
        for seq in range(0, 4000, 100):
            entries = [
                example(n, {"real.x": 1, f"passing-{n}.x": 2}) for n in range(seq, seq + 100)
            ]
            writer.write(entries, Checkpoint(seq + 100, seq + 100), {})
    gateway = Gateway(tmp_path, tasks=SMALL)
    assert {len(readings) for _, readings in gateway.stored()} == {2}
    assert gateway.sql("SELECT count(*) FROM features") == [(len(gateway.stored()) + 1,)]
    assert gateway.sql("SELECT max(length(floats)) FROM readings") == [(8,)]


def test_passing_names_in_the_journal_do_not_crowd_out_real_ones(tmp_path):
    passing = [example(seq, {f"passing-{seq}.x": 1}) for seq in range(600)]
    real = [example(seq, {"real.x": seq}) for seq in range(600, 610)]
    with closing(StoreWriter(tmp_path, EngineSettings())) as writer:
        writer.write(passing + real, Checkpoint(610, 610), {})
    assert Gateway(tmp_path, max_sensors=5).engine.raw_features("real") == ["real.x"]


@pytest.mark.slow
def test_a_longer_journal_takes_no_more_memory_to_rebuild_or_export(tmp_path):
    def peak(examples):
        names = [f"wide.{number}" for number in range(1020)]
        rows = [example(seq, dict.fromkeys(names, seq)) for seq in range(examples)]
        (folder := tmp_path / str(examples)).mkdir()
        with closing(StoreWriter(folder, EngineSettings())) as writer:
            writer.write(rows, Checkpoint(examples, examples), {})
        tracemalloc.start()
        gateway = Gateway(folder, background=True, tasks={"default": TaskSettings(memory=1024)})
        gateway.command("take-back", start=0, end=1)
        gateway.command("restore", name=gateway.command("snapshot")["name"])
        with closing(Store.frozen(folder / "state.db")) as store:
            assert sum(map(len, store.export("default"))) == examples - 2
        _, size = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return size

    assert peak(4000) - peak(1500) < 2500 * 1020 * 4 / 4


def test_a_long_running_label_is_written_in_batches_and_every_byte_is_counted(tmp_path):
    def written_by_process():
        return int(re.search(r"wchar: (\d+)", Path("/proc/self/io").read_text())[1])

    gateway, on_disk = Gateway(tmp_path), []
    gateway.teach("default", Label("shut", duration=400))
    before = written_by_process()
    for _ in range(401):
        gateway.show("shut")
        gateway.ahead += 1
        gateway.save()
        on_disk.append(gateway.writer.health()["frames"])
    assert on_disk[:59] == list(range(1, 60))
    assert len(set(on_disk[60:])) <= 5
    assert max(frame - saved for frame, saved in enumerate(on_disk)) <= RUNNING_BATCH + 1
    assert on_disk[-1] == 400
    counted = gateway.writer.health()["written_bytes"]
    gateway.writer.store.close()  # which copies the log to the database
    assert counted == pytest.approx(written_by_process() - before, rel=0.25)


def test_a_contradiction_spares_the_unsaved_examples_that_it_does_not_name(tmp_path):
    buffer = write_buffer.WriteBuffer(64e6, now=0)
    for seq, (label, context) in enumerate([("a", None), ("a", None), ("b", None), ("a", "day")]):
        entry = replace(example(seq, {"s.x": 1}, label), source="switch.on")
        entry.examples["context"] = context
        buffer.take(entry, offset=0, now=0)
    buffer.take(Contradicted("default", None, 0, 0, 9, ["a"], kept=[1]), offset=0, now=0)
    buffer.close_batch(now=0)
    with closing(StoreWriter(tmp_path, EngineSettings())) as writer:
        writer.write(buffer.entries, Checkpoint(), {})
        with writer.transaction() as store:
            (block,) = store.journal.read("default", "switch.on")
    assert block.examples[["seq", "general"]].tolist() == [(1, True), (2, True), (3, False)]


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
    gateway = Gateway(tmp_path, tasks=SMALL)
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


@pytest.mark.slow
def test_a_flood_spares_what_was_taught_since_the_last_snapshot(tmp_path):
    gateway = Gateway(tmp_path, tasks=SMALL)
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


@pytest.mark.slow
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
