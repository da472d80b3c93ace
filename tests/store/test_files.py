"""Opening a state file that is old, too new, damaged, missing or in use."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from iobt_edge.daemon.persistence.snapshots import PAUSE
from iobt_edge.protocol import Refusal
from iobt_edge.store.recovery import claim
from tests.support.gateway import Gateway

DAMAGE = {
    "emptied": lambda whole: b"",
    "overwritten": lambda whole: b"not a database" * 100,
    "cut short": lambda whole: whole[: len(whole) // 2],
    "holed": lambda whole: whole[:8192] + bytes(len(whole) - 12288) + whole[-4096:],
}


def stopped(folder, snapshot=False):
    gateway = Gateway(folder)
    gateway.live(300, labels=True)
    if snapshot:
        gateway.command("snapshot")
    gateway.stop()
    return folder / "state.db"


def test_a_version_1_store_opens_whole(tmp_path):
    shutil.copy(Path(__file__).with_name("version-1.db"), tmp_path / "state.db")
    gateway = Gateway(tmp_path)
    task = gateway.task()
    assert (task["classes"], task["paused"]) == ({"shut": 50, "open": 50}, True)
    assert gateway.sql("SELECT count(*) FROM examples WHERE taken_back") == [(20,)]
    assert gateway.state("b")["reason"] == "quarantined by an operator: loose"
    assert gateway.state("c")["decision"] == "pin"
    assert gateway.accuracy() == 1
    assert gateway.show("open").members == 6


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_store_is_set_aside_and_a_snapshot_takes_its_place(tmp_path, damage):
    path = stopped(tmp_path, snapshot=True)
    path.write_bytes(damaged := DAMAGE[damage](path.read_bytes()))
    gateway = Gateway(tmp_path)
    assert (tmp_path / "damaged-1/state.db").read_bytes() == damaged
    assert gateway.writer.health()["set_aside"] == 1
    assert gateway.accuracy() == 1


def test_a_missing_store_is_replaced_by_a_snapshot_that_has_the_latest_commands(tmp_path):
    gateway = Gateway(tmp_path)
    gateway.live(100, labels=True)
    gateway.command("forget-class", name="open")
    gateway.command("quarantine", sensor="b")
    gateway.ahead += PAUSE
    gateway.save()
    gateway.stop()
    (tmp_path / "state.db").unlink()
    gateway = Gateway(tmp_path)
    assert gateway.task()["classes"] == {"shut": 50}
    assert gateway.state("b")["decision"] == "quarantine"


def test_a_store_that_is_deleted_under_the_daemon_is_written_again(tmp_path):
    gateway = Gateway(tmp_path)
    gateway.live(100, labels=True)
    gateway.save()
    for path in tmp_path.glob("state.db*"):
        path.unlink()
    gateway.live(10, labels=True)
    gateway.save()
    assert gateway.restarted(politely=False).task()["frames"] == 110


def test_a_second_damaged_store_does_not_replace_the_first(tmp_path):
    for junk in b"first", b"second":
        stopped(tmp_path).write_bytes(junk)
    assert Gateway(tmp_path).show("open").reason == "no labels yet"
    assert [path.read_bytes() for path in sorted(tmp_path.glob("damaged-*/state.db"))] == [
        b"first",
        b"second",
    ]


def test_a_newer_format_is_refused_by_name_and_left_alone(tmp_path):
    path = stopped(tmp_path)
    with closing(sqlite3.connect(path)) as db:
        db.executescript(
            "PRAGMA user_version = 7; UPDATE checksums SET total = 7 WHERE name = 'user_version'"
        )
    before = path.read_bytes()
    with pytest.raises(Refusal, match=r"state\.db has format version 7.*up to version 2"):
        Gateway(tmp_path)
    assert path.read_bytes() == before


def test_a_folder_has_one_writer(tmp_path):
    with claim(tmp_path), pytest.raises(Refusal, match="another iobt-edge"), claim(tmp_path):
        pass
    with claim(tmp_path):
        pass
