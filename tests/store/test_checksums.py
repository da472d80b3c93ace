"""No damage to a store stops a start, or changes what was taught without notice."""

import random
import sqlite3
from contextlib import closing

import pytest

from iobt_edge.protocol import Refusal
from iobt_edge.store.recovery import open_store
from iobt_edge.store.schema import Damaged, verify
from tests.support.bit_flips import flip_outcomes, taught_folder
from tests.support.gateway import Gateway

# The header's write version, read version, schema format, text encoding and format version.
HEADER_BITS = [8 * byte + bit for byte in (18, 19, 47, 59, 63) for bit in (0, 1, 2)]
CHANGES = [
    "UPDATE examples SET label = 'shuu' WHERE id = 1",
    "UPDATE examples SET taken_back = 1 WHERE id = 1",
    "UPDATE readings SET floats = zeroblob(16) WHERE example_id = 1",
    "UPDATE features SET name = 'c.levem' WHERE name = 'c.level'",
    "UPDATE labels SET sent = sent + 0.001 WHERE id = 1",
    "UPDATE contradictions SET lifted = 1",
    "UPDATE facts SET value = '7' WHERE name = 'seq'",
    "UPDATE sensors SET record = replace(record, 'trusted', 'suspect')",
    "DELETE FROM masks",
    "DELETE FROM reference",
    "INSERT INTO masks SELECT NULL, task, sensor, since, until, time, sent, lifted FROM masks",
    "ALTER TABLE masks RENAME COLUMN until TO untim",
]


def test_any_changed_lost_or_duplicated_row_is_damage(tmp_path):
    with closing(sqlite3.connect(taught_folder(tmp_path) / "state.db")) as db:
        verify(db)
        for change in CHANGES:
            db.execute("BEGIN")
            db.execute(change)
            with pytest.raises(Damaged, match="checksum"):
                verify(db)
            db.rollback()


def test_a_flipped_bit_is_harmless_or_brings_in_the_snapshot(tmp_path):
    size = (taught_folder(tmp_path) / "state.db").stat().st_size
    outcomes = flip_outcomes(tmp_path, HEADER_BITS + random.Random(0).sample(range(8 * size), 25))
    assert set(outcomes.values()) == {"harmless", "recovered"}, outcomes


def test_a_later_write_does_not_hide_damage(tmp_path):
    with closing(open_store(taught_folder(tmp_path))) as store:
        with closing(sqlite3.connect(tmp_path / "state.db")) as other, other:
            other.execute(CHANGES[0])
        with store.db:
            store.journal.rename("default", "shuu", "closed")
        with pytest.raises(Damaged, match="examples"):
            store.verify()


def test_damage_under_a_running_daemon_is_not_copied_and_the_store_is_replaced(tmp_path):
    gateway = Gateway(taught_folder(tmp_path))
    gateway.command("pause")
    taught, snapshots = gateway.stored(), gateway.command("snapshots")
    with closing(sqlite3.connect(tmp_path / "state.db")) as other, other:
        other.execute(CHANGES[1].replace("id = 1", "id > 100"))
    with pytest.raises(Refusal, match="checksum of examples"):
        gateway.command("snapshot")
    assert gateway.command("snapshots") == snapshots
    gateway.save()
    assert (gateway.writer.health()["set_aside"], gateway.stored()) == (1, taught)
