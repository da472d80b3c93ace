"""A real daemon remembers what happened before it was killed."""

import json
import signal
import time

from tests.support.daemon import NODE, ROOT
from tests.support.requests import Ctl
from tests.support.site import LABEL, Site


def test_the_past_is_labelled_and_an_incident_shown_after_a_restart(online, broker, probe):
    daemon, site, ranges = online(), Site(probe), []
    ctl = Ctl("--broker", broker.url, "--node", NODE, "--state-dir", daemon.state_dir)
    for door in ("open", "shut") * 3:
        times = [site.show(door)["time"] for _ in range(10)]
        ranges.append({"value": door, "start": times[0], "end": times[-1]})
    site.silent = {"third"}
    site.show_until(lambda prediction: "third" in prediction["distrusted"])
    written = ctl("status")["health"]["history"]["written_bytes"]
    site.show_until(lambda _: ctl("status")["health"]["history"]["written_bytes"] > written)
    site.show_until(lambda _: b"absent" in (daemon.state_dir / "history.db").read_bytes())
    ctl("events")  # which waits for that write to end
    killed = time.time()
    daemon.restart()

    listed = ctl("events", "--limit", 200)["events"]
    (start,) = (event for event in listed if event["kind"] == "start" and event["time"] > killed)
    assert start["details"]["after"] == "crash"
    incidents = [e["subject"] for e in listed if e["details"].get("state") == "absent"]
    assert "third" in incidents
    assert "absent" in ctl.text("events", "--kind", "Sensor", "--subject", "third")
    status, printed, warnings = ctl.run("events", "--kind", "start")
    assert (status, warnings) == (0, "")
    assert f"since={time.localtime(killed).tm_year}-" in printed

    value, first, last = ranges[0].values()
    assert ctl("label", value, "--start", first, "--end", last)["frames"] >= 10
    probe.publish(LABEL, json.dumps({"value": "open", "start": first - 90, "end": first - 60}))
    assert probe.wait(f"{ROOT}/refusal")["cause"] == "too_old"
    for label in ranges[1:] * 20:
        probe.publish(LABEL, json.dumps(label))
    probe.publish(LABEL, "")
    probe.wait(f"{ROOT}/refusal", lambda refusal: refusal["cause"] == "empty_label")
    daemon.restart(signal.SIGTERM)  # while most of those labels are still queued
    assert ctl("labels")["total"] == 101
    site.show_until(lambda prediction: prediction["members"])
    assert site.accuracy(of="vote") >= 0.85
