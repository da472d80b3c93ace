"""Features from time in the store: across a restart, in an export, and after `forget-sensor`."""

import json
import signal
import time
from contextlib import closing
from unittest.mock import Mock

import numpy as np
import pytest

from iobt_edge.cli.main import main
from iobt_edge.daemon.persistence import writer
from iobt_edge.features.temporal.names import parent_among
from iobt_edge.store.store import Store
from tests.support.daemon import ROOT
from tests.support.features import from_time, rows_of
from tests.support.gateway import NOISE, Gateway
from tests.support.importing import run_import

PREDICTION = f"{ROOT}/prediction/default"
CHANNELS = list("abcdefghij")
ON_CHANGE = '[[sources]]\npreset = "native"\nliveness = "on_change"\n'


def run(*arguments):
    assert main([str(argument) for argument in arguments]) == 0


def stored(folder):
    """Each example's features, by the Unix time of its frame."""
    with closing(Store.frozen(folder / "state.db")) as store:
        blocks = list(store.journal.read("default", None))
    times = [time for block in blocks for time in block.examples["time"].tolist()]
    return dict(zip(times, rows_of(blocks), strict=True))


def test_a_restarted_daemon_and_replay_derive_the_same_features(online, probe, tmp_path):
    (config := tmp_path / "site.toml").write_text(ON_CHANGE)
    daemon = online("--config", str(config), period=0.05, env={"TZ": "UTC"})

    def report(sensor, value):
        """One reading, in a frame of its own, and some frames that hold it."""
        probe.publish(f"sensors/{sensor}", {"level": value})
        sent = time.time()
        probe.wait(PREDICTION, lambda line: line["time"] > sent + 0.25)

    def live(*readings):
        probe.publish(f"{ROOT}/label/default", {"value": "home", "for": 600})
        for reading in readings:
            report(*reading)

    live(("door", 0), ("lamp", 20), ("door", 1), ("lamp", 60), ("door", 0))
    daemon.restart(signal.SIGTERM)
    restarted_at = time.time()
    live(("lamp", 10), ("door", 1), ("lamp", 30))
    daemon.stop()

    # The recording has every frame that the daemon closed, with the readings that it then held.
    taught, lines, row = stored(daemon.state_dir), ["time,door.level,lamp.level,label"], {}
    for frame in sorted(json.loads(line)["time"] for line in probe.heard[PREDICTION]):
        exact = next((time for time in taught if abs(time - frame) < 0.01), None)
        row = taught.get(exact, row)
        cells = [exact or frame, row.get("door.level", ""), row.get("lamp.level", "")]
        lines.append(",".join(map(str, [*cells, "home" if exact else ""])))
    (recording := tmp_path / "frames.csv").write_text("\n".join(lines))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        run("replay", recording, "--period", 0.05, "--state-dir", tmp_path / "replayed")
    time.tzset()

    replayed = stored(tmp_path / "replayed")
    assert min(taught) < restarted_at < max(taught)
    assert {"door.level.since_change", "@clock.time_of_day"} < taught[max(taught)].keys()
    assert replayed.keys() == taught.keys()
    for frame, features in taught.items():
        assert replayed[frame] == pytest.approx(features, rel=0.01, abs=0.02)


def test_an_export_has_only_readings_and_replays_to_the_same_features(tmp_path):
    gateway = Gateway(folder := tmp_path / "live")
    gateway.live(40, labels=True)
    gateway.stop()
    run("state", "export", export := tmp_path / "frames.csv", "--state-dir", folder)
    assert export.read_text().split()[0] == "time,b.level,best.level,c.level,d.level,label"
    run("replay", export, "--state-dir", tmp_path / "replayed")
    pairs = zip(stored(folder).values(), stored(tmp_path / "replayed").values(), strict=True)
    for live, replayed in pairs:
        assert from_time(live)
        assert {name: replayed[name] for name in live} == pytest.approx(live, abs=0.01)


def test_forgetting_a_sensor_erases_the_features_that_only_the_journal_has(tmp_path):
    gateway = Gateway(tmp_path)
    gateway.live(20, labels=True)
    gateway = gateway.restarted(period=60)  # which has none of the shorter spans
    gateway.command("forget-sensor", sensor="b")
    names = {name for features in stored(tmp_path).values() for name in features}
    assert {name.split(".")[0] for name in names} == NOISE.keys() - {"b"}


def shortlist(gateway):
    return {name.rpartition(".")[0] for name in from_time(gateway.engine.editor.features)}


def run_site(gateway, sensors, frames=20):
    """Each sensor has ten channels."""
    rng = np.random.default_rng(0)
    for _ in range(frames):
        gateway.now += 1
        for sensor in sensors:
            gateway.engine.observe(sensor, dict(zip(CHANNELS, rng.random(10), strict=True)))
        gateway.bus.publish(*gateway.engine.tick(gateway.now))


def teach_offline(gateway, recording, _):
    gateway.stop()
    gateway.abandon()
    run("replay", recording, "--state-dir", gateway.folder)
    return Gateway(gateway.folder)


def teach_by_import(gateway, recording, _):
    run_import(gateway, recording)
    return gateway


def crash_after_the_import_is_stored(gateway, recording, monkeypatch):
    monkeypatch.setattr(writer, "rebuild", Mock(side_effect=InterruptedError))
    with pytest.raises(InterruptedError):
        run_import(gateway, recording)
    return gateway.restarted(politely=False)


@pytest.mark.parametrize(
    "teach", [teach_offline, teach_by_import, crash_after_the_import_is_stored]
)
def test_a_recording_keeps_its_features_at_a_site_whose_shortlist_has_other_channels(
    teach, tmp_path, monkeypatch
):
    sensors = [f"s{number}" for number in range(40)]
    gateway = Gateway(tmp_path / "live")
    run_site(gateway, sensors)
    columns = [f"{sensor}.a" for sensor in sensors[-4:]]
    assert shortlist(gateway).isdisjoint(columns)
    lines = [",".join(["time", *columns, "label"])]
    for row, values in enumerate(np.random.default_rng(1).random((60, len(columns)))):
        lines.append(",".join(map(str, [1.7e9 + row, *values, "ab"[row // 10 % 2]])))
    (recording := tmp_path / "recording.csv").write_text("\n".join(lines))

    gateway = teach(gateway, recording, monkeypatch)
    names = {name for _, row in gateway.stored() for name in row}
    taught = [name for name in names if parent_among(name, names)]
    assert {parent_among(name, names) for name in taught} == set(columns)
    for _ in range(2):
        run_site(gateway, sensors)
        assert np.isfinite(gateway.engine.task("default").remembered(taught)).any(axis=0).all()
        gateway = gateway.restarted()
    gateway.stop()
    with closing(Store.frozen(gateway.folder / "state.db")) as store:
        assert not store.saved().amended
