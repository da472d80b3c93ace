"""What a user sees of a class that changes, from a real daemon."""

import json
import signal

from tests.support.client import retained
from tests.support.daemon import ROOT
from tests.support.site import Site

CHANGE = f"{ROOT}/change/default"


def settle(site, door):
    """The prediction after it has been this door for a few rounds."""
    lines = []
    while [line["prediction"] for line in lines[-5:]] != [door] * 5:
        assert len(lines) < 500, lines[-1]
        lines.append(site.show(door))
    return lines[-1]


def test_each_change_is_published_once_with_its_reason(online, broker, probe):
    online()
    site = Site(probe)
    site.teach()
    shut = settle(site, "shut")
    earlier = len(probe.heard[CHANGE])
    opened = settle(site, "open")
    (change,) = map(json.loads, probe.heard[CHANGE][earlier:])
    assert (change["from"], change["to"], opened["vote"]) == ("shut", "open", "open")
    assert change["time"] == opened["since"] == settle(site, "open")["since"]
    assert abs(change["lasted"] - (opened["since"] - shut["since"])) < 0.1
    first = change["why"][0]
    assert first["feature"].startswith("best.level")
    assert abs(first["value"] - first["usual"]) < abs(first["value"] - first["rival_usual"])
    assert CHANGE not in retained(broker.port, f"{ROOT}/#")


def test_a_restart_is_no_change(online, probe):
    daemon, site = online(), Site(probe)
    site.teach()
    settle(site, "open")
    earlier = len(probe.heard[CHANGE])
    daemon.restart(signal.SIGTERM)
    settle(site, "open")
    assert len(probe.heard[CHANGE]) == earlier
    settle(site, "shut")
    (change,) = map(json.loads, probe.heard[CHANGE][earlier:])
    assert (change["from"], change["to"]) == ("open", "shut")


def test_a_hold_is_applied_on_reload(online, probe, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text("[tasks.default]\nhold = 0")
    daemon, site = online("--config", config), Site(probe)
    site.teach()
    settle(site, "shut")
    config.write_text("[tasks.default]\nhold = 3600")
    daemon.send_signal(signal.SIGHUP)
    assert daemon.wait_for_log("config reloaded")["applied"] == ["tasks.default.hold"]
    settle(site, "shut")
    last = [site.show("open") for _ in range(20)][-1]
    assert (last["prediction"], last["vote"]) == ("shut", "open")
