"""A real daemon's alarms: on MQTT, in `ctl`, in Home Assistant and in /metrics."""

import json
import re
import signal
from pathlib import Path
from urllib.request import urlopen

from prometheus_client.parser import text_string_to_metric_families

from tests.support.broker import free_port
from tests.support.client import retained
from tests.support.daemon import ROOT
from tests.support.requests import Ctl
from tests.support.site import Site

OPERATIONS = Path(__file__).parents[2] / "docs" / "operations.md"
ALARM = "[alarms.{}]\nwhen = 'open'\nraise_after = 0.05\n"


def entity(alarm):
    return f"homeassistant/binary_sensor/iobt-test/alarm-{alarm}/config"


def scrape(port):
    with urlopen(f"http://127.0.0.1:{port}/metrics") as response:
        families = text_string_to_metric_families(response.read().decode())
    return [sample for family in families for sample in family.samples]


def test_an_alarm_is_raised_outlasts_a_kill_and_leaves_nothing_behind(
    online, broker, probe, tmp_path
):
    def configure(*alarms):
        config.write_text("home_assistant = true\n" + "".join(map(ALARM.format, alarms)))

    def show_until(door, state):
        for _ in range(3000):
            site.show(door)
            if (alarm := site.latest("alarm/a"))["state"] == state and alarm["known"]:
                return alarm
        raise AssertionError(alarm)

    config, port, site = tmp_path / "site.toml", free_port(), Site(probe)
    configure("a", "b")
    daemon = online("--config", config, http=f"127.0.0.1:{port}")
    ctl = Ctl("--broker", broker.url, "--node", "test", "--state-dir", daemon.state_dir)
    assert probe.wait(probe.wait(entity("a"))["state_topic"])["state"] == "unknown"
    site.teach(40)
    show_until("shut", "clear")
    raised = show_until("open", "raised")
    assert re.search(r"\n  a +default +raised ", ctl.text("status"))

    configure("a", "c")
    assert ctl("reload") == {"applied": ["alarms.b", "alarms.c"], "needs_restart": []}
    for topic in f"{ROOT}/alarm/b", entity("b"):
        probe.wait(topic, lambda payload: payload is None)
    assert probe.wait(entity("c"))
    assert ctl("resume")["saved"]  # any write saves alarms too

    configure("a")
    daemon.stop(signal.SIGKILL)
    daemon.start()
    daemon.wait_for_log("serving HTTP")
    probe.wait(f"{ROOT}/alarm/c", lambda payload: payload is None)
    probe.wait(entity("c"), lambda payload: payload is None)
    probe.wait(f"{ROOT}/alarm/a", lambda alarm: alarm["state"] == "raised" and not alarm["known"])
    assert show_until("open", "raised")["since"] == raised["since"]
    kept = {topic for topic in retained(broker.port, "#") if "alarm" in topic}
    assert kept == {f"{ROOT}/alarm/a", entity("a")}
    assert json.loads(probe.heard[entity("a")][-1])["device_class"] == "problem"

    # Each of the manual's alert rules selects a series that exists, and has the labels it quotes.
    site.show("open")
    samples = scrape(port)
    rules = OPERATIONS.read_text().split("- alert: ")[1:]
    for rule in rules[1:]:  # the first is on Prometheus's own `up`
        name, selector = re.search(r"(iobt_edge_\w+)(\{.*?\})?", rule).groups("")
        wanted = set(re.findall(r'(\w+)="(\w+)"', selector))
        labels = next(s.labels for s in samples if s.name == name and wanted <= s.labels.items())
        assert set(re.findall(r"\$labels\.(\w+)", rule)) <= {"instance", *labels}
    assert len(rules) > 5
    assert [s.value for s in samples if s.name == "iobt_edge_alarm_raised"] == [1]
    show_until("shut", "clear")
