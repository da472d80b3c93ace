"""The state folder, under a real daemon."""

import resource
import signal
import sqlite3
import time
from contextlib import closing

from tests.support.daemon import ROOT
from tests.support.site import Site

HEALTH = f"{ROOT}/health"


def examples(daemon):
    with closing(sqlite3.connect(daemon.state_dir / "state.db")) as db:
        return db.execute("SELECT count(*) FROM examples").fetchone()[0]


def test_labels_outlive_a_kill_and_a_damaged_store(online, launch, broker, probe):
    daemon, site = online(), Site(probe)
    site.teach(80)
    time.sleep(2)  # the promise is about labels this old
    daemon.restart(signal.SIGKILL)
    assert examples(daemon) == 80
    site.show_until(lambda prediction: prediction["members"] == 10)
    assert site.accuracy() > 0.95

    second = launch(broker.url, state_dir=daemon.state_dir, node="second")
    assert second.exit_status() == 2
    assert "another iobt-edge is using" in "".join(second.lines)

    site.teach(5)
    daemon.wait_for_log("snapshot taken")
    site.teach(5)
    assert daemon.stop() == 0
    assert examples(daemon) == 90

    (daemon.state_dir / "state.db").write_bytes(b"damaged")
    daemon.start()
    assert daemon.wait_for_log("set aside")["kept_in"].endswith("damaged-1")
    daemon.wait_for_log('"online"')
    site.show_until(lambda prediction: prediction["members"] == 10)
    assert site.accuracy() > 0.95


def test_a_disk_that_takes_no_more_stops_no_prediction_and_loses_no_label(online, probe):
    daemon, site = online(), Site(probe)
    unlimited = resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (0, unlimited[1]))
    site.teach(80)
    assert site.accuracy() > 0.95
    store = probe.wait(HEALTH, lambda health: health["store"]["unsaved"] == 80)["store"]
    assert not store["ok"]
    assert "cannot write" in store["error"]

    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, unlimited)
    daemon.wait_for_log("being saved again")
    assert examples(daemon) == 80


def test_a_newer_format_stops_the_daemon_with_its_name(online):
    daemon = online()
    daemon.stop()
    with closing(sqlite3.connect(daemon.state_dir / "state.db")) as db:
        db.executescript(
            "PRAGMA user_version = 99; UPDATE checksums SET total = 99 WHERE name = 'user_version'"
        )
    daemon.start()
    assert daemon.exit_status() == 2
    assert "format version 99" in daemon.lines[-1]
