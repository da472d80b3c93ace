"""`ctl import` and `forget-import`."""

import asyncio
import shutil
import time
import zlib
from base64 import b64encode
from collections import Counter
from pathlib import Path

import pytest

from iobt_edge.cli.main import main
from iobt_edge.journal import MIN_SEQ, Masked
from iobt_edge.protocol import Label, Refusal
from iobt_edge.settings import TaskSettings
from iobt_edge.trust.peers.recent import RECENT
from tests.support.client import retained
from tests.support.daemon import NODE, ROOT
from tests.support.gateway import NOISE, Gateway
from tests.support.importing import run_import, write_recording
from tests.support.requests import Caller, Ctl
from tests.support.site import Site

THREE = ("shut", "open", "ajar")
FROM_TWIN = [f"twin_{sensor}={sensor}" for sensor in NOISE]


@pytest.fixture
def gateway(tmp_path):
    return Gateway(tmp_path / "state")


def stored_classes(gateway):
    return Counter(label for label, _ in gateway.stored())


def test_a_running_daemon_imports_under_other_names_and_then_follows_a_rename(
    online, broker, probe, tmp_path
):
    daemon, site = online(), Site(probe)
    key = daemon.state_dir / "control.key"
    ctl = Ctl("--broker", broker.url, "--node", NODE, "--key-file", key)
    rows = [
        f"{door:d}.{row % 7:02d},{door + row % 5 / 10},{row % 3},{'open' if door else 'shut'}"
        for row in range(600)
        for door in [row * row % 13 < 5]
    ]
    path = tmp_path / "twin.csv"
    path.write_text("\n".join(["a.level,b,spare.level,label", *rows, ""]))
    assert site.show("open")["prediction"] is None

    assert "nearest are" in ctl.error("import", path, "--rename", "z=best")
    caller = Caller(probe, key.read_bytes().strip())
    upload = caller.send("import-begin", caller.prepare("import-begin", import_id="x"))["result"]
    part = {"upload": upload["upload"], "number": 0, "data": "A" * 65_536, "ends_block": False}
    assert caller.send("import-part", caller.prepare("import-part", **part))["ok"]
    unsigned = Caller(probe)
    assert (
        unsigned.send("import-part", unsigned.prepare("import-part", **part))["cause"] == "unsigned"
    )
    daemon.restart()
    last = caller.prepare("import", upload=upload["upload"], parts=1)
    assert caller.send("import", last)["cause"] == "unknown_upload"

    site.show("open")
    report = ctl.text("import", path, "--rename", "a=best", "--rename", "b=second.level")
    assert "default: learned 600 frames" in report
    assert "Matched sensors: best, second\n" in report
    assert "not reporting here: spare\n" in report
    assert "not in the file: idle, third\n" in report
    site.show_until(lambda prediction: prediction["members"])
    assert site.accuracy(20, of="vote") >= 0.9

    site.silent.add("best")
    assert ctl("rename-sensor", "best", "door.1")["new"] == "door%2E1"
    probe.wait(f"{ROOT}/sensor/best", lambda state: state is None)
    assert f"{ROOT}/sensor/door%2E1" in retained(broker.port, f"{ROOT}/sensor/#")
    assert ctl(*report.partition("iobt-edge ctl ")[2].split())["frames"] == {"default": 600}
    assert ctl("status")["tasks"]["default"]["classes"] == {}
    assert not [line for line in daemon.lines if "import-part" in line and "command run" in line]


def test_a_new_site_predicts_and_checks_its_sensors_from_their_first_readings(gateway, tmp_path):
    result = run_import(gateway, write_recording(tmp_path / "a.csv", 1000))
    assert result["warmed_up"]
    assert result["only_in_file"] == sorted(NOISE)
    gateway = gateway.restarted(politely=False)
    for _ in range(40):
        gateway.engine.tick(gateway.now)
    assert all(door == line.prediction for door, line in gateway.live(60)[2:])
    assert gateway.state("b")["state"] == "trusted"
    gateway.faults["b"] = lambda level: 3 - level  # readings that look normal on their own
    gateway.live(100)
    assert gateway.state("b")["state"] in ("suspect", "quarantined")

    gateway.command("forget-import", import_id=result["import_id"])
    assert gateway.engine.editor.past().rounds < 160 + RECENT


def test_an_import_is_kept_apart_from_the_sites_own_teaching(gateway, tmp_path):
    start = gateway.unix_now
    gateway.live(50, labels=True, doors=["ajar"])
    gateway.bus.publish(Masked("best", MIN_SEQ, 10))  # relearned before the import
    path = write_recording(tmp_path / "twin.csv", prefix="twin_", start=start)
    assert run_import(gateway, path)["matched"] == []
    result = run_import(gateway, path, *FROM_TWIN)
    assert result["matched"] == sorted(NOISE)
    assert result["tasks"]["default"]["replaced"] == 300
    assert stored_classes(gateway) == {"ajar": 50, "shut": 150, "open": 150}
    assert sum("best.level" in readings for _, readings in gateway.stored()) == 340
    assert gateway.accuracy(doors=THREE) == 1

    records = [r for r in gateway.command("labels")["labels"] if r["via"] == "import"]
    assert {(r["value"], r["frames"], r["label_id"]) for r in records} == {
        (door, 150, result["import_id"]) for door in ("shut", "open")
    }
    assert gateway.command("take-back", start=0, end="now", dry_run=True)["frames"] == 50

    path.write_text(path.read_text() + "\n")  # another file, with the same rows
    assert run_import(gateway, path, *FROM_TWIN)["tasks"]["default"]["duplicates"] == 300
    gateway.live(10, labels=True, doors=["ajar"])
    undo = gateway.command("forget-import", import_id=result["import_id"])["undo"]
    assert gateway.task()["classes"] == {"ajar": 60}
    gateway.command("restore", name=undo)
    assert (
        gateway.command("forget-import", import_id=result["import_id"])["frames"]["default"] == 300
    )


def test_an_import_is_sampled_to_the_free_room_and_spares_rare_classes(tmp_path):
    gateway = Gateway(tmp_path / "state", tasks={"default": TaskSettings(memory=256)})
    doors = ["shut"] * 49 + ["open"]
    for name, rows in ("a", 1000), ("b", 1001):
        path = write_recording(tmp_path / name, rows, doors, start=rows * 2e6)
        assert run_import(gateway, path)["tasks"]["default"]["frames"] == 512
    assert stored_classes(gateway)["open"] == 40
    with pytest.raises(Refusal, match="journal of default is full"):
        run_import(gateway, write_recording(tmp_path / "c"))


def test_a_refusal_part_way_changes_nothing(gateway, tmp_path, monkeypatch):
    gateway.live(10, labels=True)
    gateway.save()
    before, path = gateway.stored(), write_recording(tmp_path / "a.csv", 2100, prefix="x")

    def refusal(before=lambda name, arguments: None):
        with pytest.raises(Refusal) as raised:
            run_import(gateway, path, before=before)
        return raised.value.cause

    def changing(**fields):
        return lambda name, arguments: name == "import-part" and arguments.update(fields)

    for data in "é", "AAAA", b64encode(zlib.compress(bytes(17 << 20))).decode():
        assert refusal(changing(data=data)) == "bad_upload"
    assert refusal(changing(number=1)) == "bad_upload"
    with path.open("a") as file:
        file.write("1,2,3,4,5,6,7,8\n")
    assert refusal() == "bad_recording"
    write_recording(path, prefix="x")
    gateway.engine.limit_features(5, "RAM is short")
    assert refusal() == "too_many_features"
    gateway.engine.limit_features(100, "")
    monkeypatch.setattr("iobt_edge.replay.importing.MAX_FRAMES", 299)
    assert refusal() == "too_large"
    gateway.command("pause")
    assert refusal() == "paused"
    assert gateway.stored() == before
    assert not gateway.engine.editor.knows("xb")


def test_a_backup_teaches_a_twin_and_its_virtual_sensor(tmp_path):
    def site(folder, source):
        tasks = {
            "default": TaskSettings(),
            f"like_{source}": TaskSettings(label_from=f"{source}.level"),
        }
        return Gateway(tmp_path / folder, tasks=tasks)

    first = site("first", "b")
    taught = run_import(first, write_recording(tmp_path / "a.csv", 200))["tasks"]
    assert {task: each["frames"] for task, each in taught.items()} == {
        "default": 200,
        "like_b": 200,
    }
    first.live(20, labels=True, doors=["ajar"])
    first.stop()
    backup = tmp_path / "first.db"
    assert main(["state", "backup", str(backup), "--state-dir", str(first.folder)]) == 0
    assert run_import(first, backup)["tasks"]["default"]["frames"] == 0

    twin = site("twin", "c")
    assert run_import(twin, backup, "b=c", "c=b")["tasks"].keys() == {"default", "like_c"}
    assert stored_classes(twin) == stored_classes(first)
    assert twin.stored()[0][1]["c.level.mean_8s"] == first.stored()[0][1]["b.level.mean_8s"]
    twin.live(20, doors=["open"])
    assert twin.engine.prediction("like_c").prediction == pytest.approx(2, abs=0.3)

    with pytest.raises(Refusal, match="must be a number"):
        run_import(Gateway(tmp_path / "numbers", kind="regression"), backup)


def test_a_backup_in_format_version_1_is_imported_and_left_as_it_is(gateway, tmp_path):
    original = Path(__file__).parents[2] / "store/version-1.db"
    backup = Path(shutil.copy(original, tmp_path))
    frames = run_import(gateway, backup)["tasks"]["default"]["frames"]
    assert frames == gateway.task()["frames"] > 0
    assert backup.read_bytes() == original.read_bytes()


@pytest.mark.parametrize(
    ("step", "frames", "left_out"),
    [(1, 120, None), (0.25, 30, "changes_8s"), (6, 120, "mean_8s")],
)
def test_features_from_time_are_those_that_a_live_site_would_have(
    gateway, tmp_path, step, frames, left_out
):
    path = write_recording(tmp_path / "a.csv", 120, step=step)
    run_import(gateway, path)
    live, rows = Gateway(tmp_path / "live", background=True), path.read_text().splitlines()[1:]
    origin, per_frame, held_for = live.now, max(int(1 / step), 1), max(int(step), 1)
    for number, row in enumerate(rows):
        _, *levels, door = row.split(",")
        for sensor, level in zip(NOISE, levels, strict=True):
            live.engine.observe(sensor, {"level": float(level)})
        for held in range(held_for if number % per_frame == 0 else 0):
            live.engine.tick(now := origin + number * step + held)
            if not held:
                live.bus.publish(*live.engine.label("default", Label(door), now))
    live.stop()
    imported, expected = gateway.stored()[-1][1], live.stored()[-1][1]
    assert len(gateway.stored()) == frames
    assert f"b.level.{left_out}" not in imported
    names = ["b.level.mean_2min", "b.level.spread_8min"] if step > 1 else expected.keys() & imported
    assert len(names) > 1
    for name in names:
        assert imported[name] == pytest.approx(expected[name], abs=0.05 if step > 1 else 1e-4), name


def test_frames_and_labels_go_on_while_a_task_is_rebuilt(gateway, monkeypatch):
    gateway.now = time.monotonic() - 500
    start = gateway.now
    gateway.live(100, labels=True)
    monkeypatch.setattr("iobt_edge.store.examples.BLOCK_ROWS", 10)
    sizes = []

    async def amend_among_frames():
        amending = asyncio.create_task(gateway.writer.amend(lambda store: None, ["default"]))
        while not amending.done():
            if (size := gateway.engine.task("default").class_sizes().sum()) not in (0, 100, *sizes):
                assert gateway.show("open").reason == "members are being grown"
                if not sizes:  # for frames that have yet to be read
                    gateway.teach("default", Label("ajar", start=start + 90.5, end=start + 100.5))
                sizes.append(size)
            await asyncio.sleep(0)

    gateway.do(amend_among_frames())
    assert len(sizes) > 5
    assert gateway.task()["classes"] == {"shut": 45, "open": 45, "ajar": 10}
