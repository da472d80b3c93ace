"""Files in format version 1 open with nothing lost, wherever they are read.

The fixtures were written by iobt-edge at commit b886dd9. version-1.db is a backup.
version-1-folder.zip is a state folder as `kill -9` leaves it, with commits still in the write-ahead
log. It has a mask, contradicted and taken-back examples, a quarantined and a pinned sensor, a trust
reference and two snapshots. Its export.csv is what that version exported from it.
"""

import json
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.recfunctions import repack_fields

from iobt_edge.cli.main import main
from iobt_edge.engine import Engine
from iobt_edge.settings import Settings
from iobt_edge.store.recovery import open_store
from iobt_edge.store.snapshots import Snapshots, copy_examples
from iobt_edge.store.store import Store
from tests.store.interrupted_upgrade import FAILED, FINISHED
from tests.support.gateway import Gateway

HERE = Path(__file__).parent
OLD_COPY = "state.version-1.db"
SHORT_ROW = np.array([np.nan, 2, 3], "<f4").tobytes()
FACTS = {
    "seq": 1961,
    "reading_version": 7840,
    "uptime": 1,
    "labelled_at": 1,
    "overflowed_at": 0,
    "limits/default": {"members": 6},
    "paused/default": True,
}


@pytest.fixture
def folder(tmp_path):
    shutil.unpack_archive(HERE / "version-1-folder.zip", tmp_path / "old")
    return tmp_path / "old"


def run(*arguments):
    return main([str(argument) for argument in arguments])


def read_only(path):
    return closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True))


def rows(db):
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'sqlite_sequence'"
    tables = db.execute(query).fetchall()
    return {table: db.execute(f"SELECT * FROM {table}").fetchall() for (table,) in tables}


def rows_in(path):
    with read_only(path) as db:
        return rows(db)


def rows_once_opened(folder):
    with closing(open_store(folder)) as store:
        return rows(store.db)


def file_names(folder):
    return {path.name for path in folder.iterdir()}


def every_byte(folder):
    return frozenset((path.name, path.read_bytes()) for path in folder.iterdir())


def contents(folder):
    """The bytes of each database and log. A -shm file is only an index, which readers rebuild."""
    return {path: path.read_bytes() for path in [*folder.rglob("*.db"), *folder.glob("*-wal")]}


def test_an_upgraded_store_has_the_same_tables_as_a_new_one(folder, tmp_path):
    def structure(folder):
        with closing(open_store(folder)) as store:
            return store.db.execute("PRAGMA user_version").fetchone(), {
                (table, pragma): store.db.execute(f"PRAGMA {pragma}({table})").fetchall()
                for table in rows(store.db)
                for pragma in ("table_info", "foreign_key_list", "index_list")
            }

    assert structure(folder) == structure(tmp_path)


def test_an_upgrade_keeps_every_row_and_a_copy_of_the_old_file(folder):
    old = rows_in(folder / "state.db")
    with closing(open_store(folder)) as store:
        new = rows(store.db)
        assert store.facts() == FACTS
    assert [(*row[:8], row[9]) for row in new["examples"]] == [
        (*row[:7], *row[8:]) for row in old["lessons"]
    ]
    assert new["readings"] == old["readings"] != []  # none of them is missing
    assert new["features"] == [(slot + 1, name) for slot, name, _ in old["features"]]
    assert [(*row[:3], row[4]) for row in new["contradictions"]] == old["contradictions"] != []
    assert [row[2:5] for row in new["masks"]] == old["masks"] != []
    assert rows_in(folder / OLD_COPY) == old

    (folder / OLD_COPY).unlink()
    assert rows_once_opened(folder) == new
    assert not (folder / OLD_COPY).exists()


def test_old_examples_are_grouped_into_labels_that_can_be_taken_back(folder):
    gateway = Gateway(folder)
    labels = gateway.command("labels", limit=1000)["labels"]
    old_labels = [row[6] for row in rows_in(folder / OLD_COPY)["lessons"]]
    runs = [("unknown", value, len(list(run))) for value, run in groupby(old_labels)]
    assert [(label["via"], label["value"], label["frames"]) for label in labels] == runs
    ((cause,),) = gateway.sql("SELECT DISTINCT sent FROM contradictions")
    assert gateway.command("take-back", start=cause, end=cause, sent=True)["frames"] == 5
    assert gateway.sql("SELECT count(*) FROM contradictions WHERE NOT lifted") == [(0,)]


def test_an_upgrade_leaves_out_readings_that_were_missing_or_erased(folder):
    with closing(sqlite3.connect(folder / "state.db")) as db, db:
        db.execute("UPDATE features SET after = 2 WHERE name = 'b.level'")
        db.execute("UPDATE readings SET slots = ? WHERE lesson <= 3", [SHORT_ROW])
        db.execute("DELETE FROM contradictions")
        db.execute("UPDATE lessons SET taken_back = 0")
    readings = [readings for _, readings in Gateway(folder).stored()[1:3]]
    assert readings == [{"c.level": 3}, {"b.level": 2, "c.level": 3}]


def test_a_daemon_goes_on_from_an_old_folder(folder):
    gateway = Gateway(folder)
    task = gateway.engine.task("default")
    assert (task.class_sizes().tolist(), task.paused) == ([170, 170], True)
    assert gateway.state("b")["reason"] == "quarantined by an operator: loose"
    assert gateway.state("c")["decision"] == "pin"
    assert gateway.accuracy() == 1
    assert gateway.show("open").members == 6
    assert {name for (name,) in gateway.restarted().sql("SELECT name FROM facts")} == set(FACTS)


def test_a_daemon_writes_its_facts_under_the_names_that_the_upgrade_gives_them(tmp_path):
    gateway = Gateway(tmp_path)
    gateway.live(20, labels=True)
    names = {name for (name,) in gateway.restarted().sql("SELECT name FROM facts")}
    assert {"reading_version", "uptime", "labelled_at"} <= names <= set(FACTS)


def test_the_engine_takes_over_an_old_trust_reference(folder):
    engine = Engine(Settings())
    with closing(open_store(folder)) as store:
        engine.restore(saved := store.saved(), lambda task: store.journal.read(task, None))
    restored = engine.save(reference=True).reference
    assert {name for name in restored if not name.startswith("pasts/")} == saved.reference.keys()
    for name, array in saved.reference.items():
        assert restored[name].dtype == repack_fields(array.dtype) == array.dtype, "it has padding"
        if array.dtype.names is None:  # record arrays also hold flags that a restore resets
            np.testing.assert_array_equal(restored[name], array, name)


def test_export_and_backup_read_an_old_store_without_changing_it(folder, tmp_path):
    before = contents(folder)
    assert run("state", "export", tmp_path / "export.csv", "--state-dir", folder) == 0
    assert run("state", "backup", tmp_path / "backup.db", "--state-dir", folder) == 0
    assert contents(folder) == before
    assert (tmp_path / "export.csv").read_bytes() == (folder / "export.csv").read_bytes()
    assert rows_in(tmp_path / "backup.db") == rows_once_opened(folder)


def test_replay_adds_to_an_old_folder(folder):
    assert run("replay", folder / "export.csv", "--state-dir", folder) == 0
    assert len(rows_once_opened(folder)["examples"]) == 460 + 340
    assert len(rows_in(folder / OLD_COPY)["lessons"]) == 460
    assert "best.level.mean_8s" in Gateway(folder).engine.editor.features


def test_an_old_snapshot_is_restored_with_its_marks_and_is_not_changed(folder):
    before, snapshots = contents(folder / "snapshots"), Snapshots(folder)
    with closing(open_store(folder)) as store:
        assert copy_examples(snapshots.find("1"), ["default"], store).frames == {"default": 100}
        assert copy_examples(snapshots.find("2"), ["default"], store).frames == {"default": 430}
        assert store.journal.sizes() == {"default": 450}  # 20 are taken back
        assert sum(map(len, store.journal.read("default", None))) == 330  # 100 are contradicted
    assert contents(folder / "snapshots") == before


@pytest.mark.parametrize("damage", ["zeroed pages", "unreadable record"])
def test_a_damaged_old_store_is_set_aside_and_an_old_snapshot_replaces_it(folder, damage):
    with closing(sqlite3.connect(path := folder / "state.db")) as db, db:
        if damage == "unreadable record":
            db.execute("UPDATE sensors SET dossier = '{'")
    if damage == "zeroed pages":
        path.write_bytes(path.read_bytes()[:8192].ljust(path.stat().st_size, b"\0"))
    damaged, snapshots = path.read_bytes(), contents(folder / "snapshots")
    gateway = Gateway(folder)
    assert (folder / "damaged-1/state.db").read_bytes() == damaged
    assert contents(folder / "snapshots") == snapshots
    assert gateway.sql("SELECT count(*) FROM examples") == [(450,)]
    assert gateway.state("b")["decision"] == "quarantine"
    assert gateway.accuracy() == 1


def test_an_upgrade_without_room_for_the_copy_says_how_much_it_needs(folder, monkeypatch):
    old, usage = rows_in(folder / "state.db"), shutil.disk_usage(folder)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=200_000))
    with pytest.raises(OSError, match=r"version 1 failed.*unchanged.*[\d,]+ bytes must be free"):
        Gateway(folder)
    assert rows_in(folder / "state.db") == old
    assert not (folder / OLD_COPY).exists()


@pytest.mark.parametrize("original", ["folder with a log", "backup"])
@pytest.mark.parametrize(
    ("fault", "status"),
    [("kill", -signal.SIGKILL), ("kill_during_write", -signal.SIGXFSZ), ("fill_disk", FAILED)],
)
def test_an_upgrade_that_is_interrupted_at_any_step_loses_nothing(
    folder, tmp_path, original, fault, status
):
    if original == "backup":
        (folder := tmp_path / "backup").mkdir()
        shutil.copy(HERE / "version-1.db", folder / "state.db")
    shutil.rmtree(folder / "snapshots", ignore_errors=True)  # so that none can hide a loss
    command = [sys.executable, HERE / "interrupted_upgrade.py", fault, folder, tmp_path / "steps"]
    outcomes = dict(map(json.loads, subprocess.check_output(command).splitlines()))
    assert set(outcomes.values()) <= {status, FINISHED}
    assert list(outcomes.values()).count(status) > 30

    old, new = rows_in(folder / "state.db"), rows_once_opened(folder)
    results = [tmp_path / "steps" / str(step) for step in outcomes]
    distinct = {every_byte(result): result for result in results}  # most steps leave the same files
    for interrupted in distinct.values():
        assert rows_once_opened(interrupted) == new, interrupted
        assert rows_in(interrupted / OLD_COPY) == old, interrupted
        assert file_names(interrupted) == file_names(folder), interrupted


def test_a_newer_format_is_refused_by_commands_that_only_read(folder, tmp_path, capsys):
    with closing(sqlite3.connect(folder / "state.db")) as db:
        db.execute("PRAGMA user_version = 99")
    assert run("state", "backup", tmp_path / "backup.db", "--state-dir", folder) == 2
    assert "has format version 99" in capsys.readouterr().err


@pytest.mark.parametrize("upgraded", [False, True])
def test_a_frozen_store_does_not_see_later_writes(folder, upgraded):
    if upgraded:
        open_store(folder).close()
    with closing(Store.frozen(folder / "state.db")) as frozen, closing(open_store(folder)) as store:
        with store.db:
            store.journal.delete("default")
        assert frozen.journal.sizes() == {"default": 460}
