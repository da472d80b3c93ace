"""Backing up, exporting, and teaching a state folder from a recording."""

import csv
import shutil

import pytest

from iobt_edge.cli.main import main
from iobt_edge.features.temporal.names import is_from_time
from iobt_edge.protocol import Label
from tests.support.gateway import Gateway

THREE = ("shut", "open", "ajar")


def run(*arguments):
    return main([str(argument) for argument in arguments])


def stored_readings(gateway):
    """An export has no features from time: they are derived again from its readings."""
    return [
        (label, {name: value for name, value in row.items() if not is_from_time(name, row)})
        for label, row in gateway.stored()
    ]


@pytest.fixture
def gateway(tmp_path):
    gateway = Gateway(tmp_path / "live")
    gateway.live(150, labels={"shut": "=1+1", "open": "NA", "ajar": "-5"}, doors=THREE)
    gateway.save()
    return gateway


def test_a_backup_of_a_running_daemon_is_a_whole_store(gateway, tmp_path, capsys):
    backup = tmp_path / "backup.db"
    assert run("state", "backup", backup, "--state-dir", gateway.folder) == 0
    assert run("state", "backup", backup, "--state-dir", gateway.folder) == 2
    assert "exists already" in capsys.readouterr().err
    (tmp_path / "other").mkdir()
    shutil.copy(backup, tmp_path / "other/state.db")
    assert Gateway(tmp_path / "other").task()["frames"] == 150


def test_a_backup_of_a_store_with_a_changed_label_is_refused(gateway, tmp_path, capsys):
    gateway.stop()
    path = gateway.folder / "state.db"
    path.write_bytes(path.read_bytes().replace(b"=1+1", b"=1+3"))
    assert run("state", "backup", tmp_path / "backup.db", "--state-dir", gateway.folder) == 2
    assert "is damaged" in capsys.readouterr().err
    assert not (tmp_path / "backup.db").exists()


@pytest.mark.parametrize("name", ["frames.csv", "frames.csv.gz"])
def test_an_export_teaches_another_gateway_the_same(gateway, tmp_path, name):
    assert run("state", "export", tmp_path / name, "--state-dir", gateway.folder) == 0
    assert run("replay", tmp_path / name, "--state-dir", tmp_path / "new") == 0
    taught = Gateway(tmp_path / "new")
    assert taught.accuracy({"shut": "=1+1", "open": "NA", "ajar": "-5"}, THREE) == 1
    assert stored_readings(taught) == stored_readings(gateway)


def test_no_name_in_an_export_is_a_formula(gateway, tmp_path):
    gateway.engine.observe("=cmd|x", {"a": 1.0})
    gateway.engine.label("default", Label("@SUM(A1)"), gateway.now)
    gateway.save()
    run("state", "export", tmp_path / "out.csv", "--state-dir", gateway.folder)
    with (tmp_path / "out.csv").open() as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert {"%3Dcmd|x.a", "'@SUM(A1)", "'=1+1", "-5"} <= cells
    assert not [cell for cell in cells if cell.startswith(("=", "@"))]


def test_a_recording_that_fails_half_way_teaches_nothing(tmp_path):
    rows = "".join(f"{row % 2},{row % 2}\n" for row in range(5000))
    (tmp_path / "bad.csv").write_text(f"a.x,label\n{rows}about 1,1\n")
    assert run("replay", tmp_path / "bad.csv", "--state-dir", tmp_path / "new") == 2
    assert Gateway(tmp_path / "new").sql("SELECT count(*) FROM examples") == [(0,)]


def test_replay_leaves_the_configured_state_folder_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("IOBT_EDGE_STATE_DIR", str(tmp_path / "daemon"))
    (tmp_path / "a.csv").write_text("a.x,label\n1,on\n0,off\n")
    assert run("replay", tmp_path / "a.csv") == 0
    assert not (tmp_path / "daemon").exists()
