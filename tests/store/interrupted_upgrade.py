"""Upgrades copies of a state folder in child processes, and interrupts each at a later step.

    python interrupted_upgrade.py FAULT ORIGINAL RESULTS

A step is a file operation, or an SQL statement that may write. The folder of step N is left in
RESULTS/N, and a line of JSON is printed with the step and the child's exit status.
"""

import json
import os
import resource
import shutil
import signal
import sqlite3
import sys
from itertools import count
from pathlib import Path

from iobt_edge.store.recovery import open_store

FILE_OPERATIONS = {"open", "os.remove", "os.rename", "os.utime", "sqlite3.connect"}
READ_ONLY = ("SELECT", "CREATE TEMP", "--")  # the last marks one that SQLite runs within another
READ_ONLY += tuple(
    f"PRAGMA {name}"
    for name in [
        "application_id",
        "cache_size",
        "foreign_keys",
        "integrity_check",
        "secure_delete",
        "synchronous",
        "temp_store",
    ]
)
FINISHED, FAILED, NOT_REACHED = 0, 10, 11  # exit statuses


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def fill_disk():
    """From now on, a write past the first 30 kB of any file fails."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))


def kill_during_write():
    """Have the kernel kill the process at such a write, in the middle of a copy or a commit."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    fill_disk()


def upgrade(folder, fault, fault_step):
    steps = count()

    def step(statement=""):
        if not statement.startswith(READ_ONLY) and next(steps) == fault_step:
            fault()

    def traced_connect(*arguments, connect=sqlite3.connect, **options):
        db = connect(*arguments, **options)
        db.set_trace_callback(step)
        return db

    sqlite3.connect = traced_connect
    sys.addaudithook(lambda event, _: step() if event in FILE_OPERATIONS else None)
    try:
        store = open_store(folder)
        step()
        store.close()
    except (OSError, sqlite3.OperationalError):
        return FAILED
    return FINISHED if next(steps) > fault_step else NOT_REACHED


def main(fault, original, results):
    faults = {function.__name__: function for function in (kill, fill_disk, kill_during_write)}
    for step in count():
        folder = shutil.copytree(original, Path(results, str(step)))
        if (child := os.fork()) == 0:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # keep the store's log out of the results
            os._exit(upgrade(folder, faults[fault], step))
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status == NOT_REACHED:
            return
        print(json.dumps([step, status]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
