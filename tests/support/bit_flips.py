"""Starts on a store in which one bit was flipped, and compares it with the sound one."""

import shutil
import sqlite3
from contextlib import closing

from iobt_edge.protocol import Label
from iobt_edge.store import schema
from tests.support.gateway import Gateway


def taught_folder(folder):
    """Leave a store with rows in every table, and a snapshot that holds the same."""
    gateway = Gateway(folder)
    gateway.live(100, labels=True)
    gateway.command("quarantine", sensor="b")
    gateway.live(200, labels={"shut": "open", "open": "shut"})
    gateway.command("release", sensor="b")
    gateway.teach("default", Label("ajar", id="once"))
    gateway.command("take-back", start=gateway.unix_now - 20, end=gateway.unix_now - 10)
    gateway = gateway.restarted()
    gateway.command("snapshot")
    gateway.abandon()
    return folder


def flip_outcomes(folder, bits):
    """By bit: "harmless", "recovered", "changed" without notice, or "failed" to start and write."""
    path = folder / "state.db"
    sound, expected, outcomes = path.read_bytes(), _contents(path), {}
    for bit in bits:
        flipped = bytearray(sound)
        flipped[bit // 8] ^= 1 << bit % 8
        schema.remove(path)
        shutil.rmtree(folder / "damaged-1", ignore_errors=True)
        path.write_bytes(flipped)
        try:
            outcomes[bit] = _start(folder, expected)
        except Exception:
            outcomes[bit] = "failed"
    return outcomes


def _start(folder, expected):
    gateway = Gateway(folder, background=True)
    try:
        if _contents(folder / "state.db") != expected:
            return "changed"
        if not gateway.command("pause")["saved"]:
            return "failed"
        return "recovered" if gateway.writer.health()["set_aside"] else "harmless"
    finally:
        gateway.abandon()


def _contents(path):
    with closing(sqlite3.connect(path)) as db:
        tables = db.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'").fetchall()
        return {sql: db.execute(f"SELECT * FROM {name}").fetchall() for name, sql in tables}
