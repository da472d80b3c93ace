import re
import signal
import subprocess
import sys

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client

from iobt_edge.demo.site import SENSORS, Condition
from tests.support.broker import free_port
from tests.support.browser import chromium, visit
from tests.support.client import Probe

DEMO = [sys.executable, "-m", "iobt_edge", "demo"]


def test_the_demo_learns_loses_a_sensor_heals_takes_it_back_and_catches_it_lying():
    done = subprocess.run(DEMO, capture_output=True, text=True, timeout=300)

    assert (done.returncode, done.stderr) == (0, "")
    assert "simulated" in done.stdout
    assert "\x1b" not in done.stdout
    _, _, unlabelled, lost, healed, back, lied = re.split(r"\n\d\. ", done.stdout)
    assert re.search(r"quarantines \w+: .* reads high", lied)
    assert "10 members vote" in lied
    best = re.search(r"We unplug (\w+)", lost)[1]
    assert best in SENSORS
    assert re.search(r"drops [1-9]\d* of \d+ members", lost)
    assert f"without {best}" in healed
    assert re.search(r"[1-9]\d* of \d+ members use it", back)
    for section in unlabelled, healed, back:
        assert int(re.search(r"Right: (\d+)%", section)[1]) >= 70  # guessing gets 25


@pytest.mark.slow
def test_a_visitor_takes_over_breaks_a_sensor_and_watches_the_ensemble_heal():
    with chromium() as browser, subprocess.Popen(DEMO, stdout=subprocess.PIPE, text=True) as run:
        from playwright.sync_api import expect

        try:
            link = next(line for line in run.stdout if "http://" in line).split()[-1]
            with visit(browser, link) as page:
                expect(page.locator(".classes button")).to_have_count(len(Condition))
                expect(page.locator("#simulation")).to_contain_text("still learning")
                expect(page.locator("#simulation button")).to_have_count(0)
                page.get_by_role("button", name="Quarantine weather").click()
                assert any("You have taken over" in line for line in run.stdout)
                page.get_by_role("button", name="Release weather").click()

                page.get_by_label("Sensor to break").select_option("weather", timeout=180_000)
                expect(page.get_by_role("button", name="Offset")).to_be_disabled()
                victim = page.locator("#reliance .name").first.inner_text()
                page.get_by_label("Sensor to break").select_option(victim)
                page.get_by_role("button", name="Gone").click()
                expect(page.locator("#visits")).to_contain_text(f"{victim}absent")
                expect(page.locator(".grid th.regrown").first).to_be_visible()
                page.get_by_role("button", name="Mend").click()
                expect(page.locator("#visits .big")).to_have_text("None")
            assert run.poll() is None
        finally:
            run.terminate()


def has_session(broker, client_id):
    present = []
    client = Client(CallbackAPIVersion.VERSION2, client_id, clean_session=False)
    client.on_connect = lambda _client, _data, flags, *_: present.append(flags.session_present)
    client.connect("127.0.0.1", broker.port)
    while not present:
        assert client.loop() == 0
    client.disconnect()
    return present[0]


@pytest.fixture
def demo(broker, probe):
    """A demo on `broker` that has begun its first step, and its node's name."""
    command = [*DEMO, "--broker", broker.url]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        try:
            online = next(line for line in run.stdout if "Online" in line)
            node = re.search(r"iobt/(\S+)/#", online)[1]
            probe.wait(f"iobt/{node}/selection/default", lambda selection: selection["members"])
            yield run, node
        finally:
            run.kill()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_on_a_shared_broker_it_keeps_to_its_own_topics_and_leaves_nothing(
    broker, probe, demo, stop
):
    run, node = demo
    run.send_signal(stop)
    _, errors = run.communicate(timeout=60)

    assert (run.returncode, errors) == (128 + stop, "")
    assert all(topic.startswith((f"{node}/", f"iobt/{node}/")) for topic in list(probe.heard))
    with Probe(broker.port) as newcomer:
        newcomer.publish("end", 1)  # retained messages would come first
        newcomer.wait("end")
        assert list(newcomer.heard) == ["end"]
    assert not has_session(broker, f"iobt-edge-{node}")


def test_losing_the_broker_is_a_plain_failure(broker, demo):
    run, _ = demo
    broker.stop()
    _, errors = run.communicate(timeout=60)

    assert run.returncode == 1
    assert errors.endswith("iobt-edge: error: the connection was lost\n")
    assert "Traceback" not in errors


def test_an_unreachable_broker_is_named_without_its_password():
    address = f"127.0.0.1:{free_port()}"
    done = subprocess.run(
        [*DEMO, "--broker", f"mqtt://me:hunter2@{address}"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert f"cannot reach mqtt://{address}" in done.stderr
    assert "hunter2" not in done.stderr
