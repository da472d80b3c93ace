"""The shipped bridge and hub configs, on real Mosquitto."""

import json
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.broker import MOSQUITTO
from tests.support.client import TIMEOUT, Probe, retained
from tests.support.gateways import Fleet

pytestmark = pytest.mark.skipif(not MOSQUITTO, reason="needs Mosquitto")

HUB_CONFIG = Path(__file__).parents[2] / "configs" / "hub.toml"
BACKLOG = 1200  # more than Mosquitto keeps by default


@pytest.fixture
def fleet(tmp_path):
    with Fleet(tmp_path) as fleet:
        yield fleet


def predictions(node):
    return f"iobt/{node}/prediction/default"


@pytest.mark.slow
def test_no_prediction_is_missing_after_an_outage_and_a_signed_command_goes_down(fleet, launch):
    nodes = ("north", "south")
    fleet.start(*nodes)
    local = {node: fleet.enter_context(Probe(fleet.gateways[node].port)) for node in nodes}
    daemons = {node: launch(fleet.gateways[node].url, node=node, period=0.004) for node in nodes}
    for node in nodes:
        daemons[node].wait_for_log('"online"')
        fleet.probe.wait(f"iobt/{node}/status", lambda status: status["state"] == "online")
        fleet.probe.wait(predictions(node))

    for node in nodes:
        fleet.set_link(node, up=False)
        local[node].skip(predictions(node))
    for node in nodes:
        for _ in range(BACKLOG):
            local[node].wait(predictions(node))
    assert daemons["south"].stop() == 0
    for node in nodes:
        fleet.links[node].restore()

    for node in nodes:
        made = list(local[node].heard[predictions(node)])
        last = json.loads(made[-1])
        fleet.probe.wait(predictions(node), last.__eq__)
        assert not set(made) - set(fleet.probe.heard[predictions(node)])
    fleet.probe.wait("iobt/south/status", lambda status: status["state"] == "offline")

    key = daemons["north"].state_dir / "control.key"
    ctl = [sys.executable, "-m", "iobt_edge", "ctl", "pause", "--node", "north"]
    done = subprocess.run(
        [*ctl, "--broker", fleet.hub.url, "--key-file", key], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert local["north"].wait("iobt/north/response/pause")["ok"]
    assert not local["south"].heard["iobt/north/request/pause"]


def test_a_backlog_outlives_a_restart_of_the_gateways_broker_and_a_command_does_not_wait(fleet):
    fleet.start("north")
    gateway = fleet.gateways["north"]
    fleet.set_link("north", up=False)
    fleet.probe.publish("iobt/north/request/reset", {"id": "stale"})
    with Probe(gateway.port) as local:
        for seq in range(50):
            local.publish(predictions("north"), {"seq": seq})
        local.publish("iobt/north/change/default", {"to": "open"})
        local.publish("iobt/north/alarm/open", {"state": "raised"}, retain=True)
    gateway.close()
    gateway.start()

    local = fleet.enter_context(Probe(gateway.port))
    fleet.set_link("north", up=True)
    assert [fleet.probe.wait(predictions("north"))["seq"] for _ in range(50)] == list(range(50))
    assert fleet.probe.wait("iobt/north/change/default") == {"to": "open"}
    assert fleet.probe.wait("iobt/north/alarm/open") == {"state": "raised"}
    assert retained(fleet.hub.port, "iobt/+/alarm/+") == {"iobt/north/alarm/open"}
    fleet.probe.publish("iobt/north/request/reset", {"id": "live"})
    assert local.wait("iobt/north/request/reset") == {"id": "live"}


def test_a_gateway_can_speak_only_as_itself(fleet):
    fleet.start("north")
    gateway = fleet.gateways["north"]
    gateway.close()
    with gateway.config.open("a") as config:
        config.write("topic iobt/# out 1\n")
    gateway.start()
    with Probe(gateway.port) as local:
        for topic in (predictions("south"), "iobt/hub/label/default", predictions("north")):
            local.publish(topic, 1)
    fleet.probe.wait(predictions("north"))
    assert set(fleet.probe.heard) == {"iobt/north/link", predictions("north")}


def test_a_hub_daemon_learns_from_gateways_and_drops_one_that_is_lost(fleet, launch):
    nodes = ("north", "south", "west")
    fleet.start(*nodes)
    local = {node: fleet.enter_context(Probe(fleet.gateways[node].port)) for node in nodes}
    hub, rng = fleet.probe, random.Random(0)
    launch(fleet.hub.url, "--config", HUB_CONFIG, node="hub").wait_for_log('"online"')
    speaking = set(nodes)

    def show(labelled=False):
        """Have the gateways predict a new truth. Returns whether the hub does, and its payload."""
        truth, now = rng.choice(["calm", "busy", "alarm"]), time.time()
        for node in speaking:
            local[node].publish(predictions(node), {"time": now, "prediction": truth})
        for node in speaking:
            hub.wait(predictions(node), lambda message: message["time"] == now)
        if labelled:
            hub.publish("iobt/hub/label/default", truth)
        sent = time.time()
        answer = hub.wait(predictions("hub"), lambda message: message["time"] > sent)
        return answer["prediction"] == truth, answer

    def show_until_right_without(*distrusted):
        deadline, streak = time.monotonic() + TIMEOUT, 0
        while streak < 10:
            right, answer = show()
            streak = streak + 1 if right and answer["distrusted"] == list(distrusted) else 0
            assert time.monotonic() < deadline, answer

    for _ in range(100):
        show(labelled=True)
    show_until_right_without()

    hub.skip("iobt/hub/sensor/north")
    fleet.set_link("north", up=False)
    speaking.remove("north")
    show_until_right_without("north")
    hub.wait("iobt/hub/sensor/north", lambda sensor: sensor["state"] == "absent")

    for age in range(90, 60, -1):
        local["north"].publish(predictions("north"), {"time": time.time() - age, "prediction": "x"})
    fleet.set_link("north", up=True)
    hub.wait("iobt/hub/health", lambda health: health["refused"]["readings"].get("too_old") == 30)
    assert json.loads(hub.heard["iobt/hub/sensor/north"][-1])["state"] == "absent"

    speaking.add("north")
    show_until_right_without()
    assert "iobt/hub/sensor/hub" not in hub.heard
