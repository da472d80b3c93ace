"""What a real daemon shows to systemd, to Prometheus and to its log."""

import http.client
import signal
import socket
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress

import pytest
from prometheus_client.parser import text_string_to_metric_families

from iobt_edge.daemon.web.metrics import FIGURES
from iobt_edge.daemon.web.server import MAX_CONNECTIONS
from tests.support.broker import free_port
from tests.support.daemon import ROOT, DaemonProcess
from tests.support.site import LABEL, PREDICTION


def get(port, path):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def paths(figures, prefix=""):
    for key, value in figures.items():
        if isinstance(value, Mapping) and key in ("store", "history", "commands"):
            yield from paths(value, f"{key}.")
        else:
            yield prefix + key


def test_health_is_served_once_its_port_is_free_and_a_silent_filter_is_named(
    online, probe, tmp_path
):
    (config := tmp_path / "site.toml").write_text(
        "signed_labels = true\n"
        "sources = [{ preset = 'native' }, { preset = 'senml', topic = 'a/#' }]"
    )
    with socket.create_server(("127.0.0.1", 0)) as blocker:
        port = blocker.getsockname()[1]
        daemon = online("--config", config, http=f"127.0.0.1:{port}")
        probe.wait(PREDICTION)
        assert any("cannot serve HTTP" in line for line in daemon.lines)
    daemon.wait_for_log("serving HTTP")

    probe.publish("sensors/door", "1")
    probe.publish("sensors/door", "{")
    probe.publish(LABEL, "open")
    assert probe.wait(f"{ROOT}/refusal")["cause"] == "unsigned"
    with ExitStack() as idlers:
        first, *_, last = [
            idlers.enter_context(socket.create_connection(("127.0.0.1", port), 30))
            for _ in range(MAX_CONNECTIONS + 1)
        ]
        last.sendall(b"not HTTP\r\n\r\n")
        assert b" 400 " in last.recv(100)
        assert get(port, "/healthz") == (200, "ok\n")
        assert first.recv(1) == b""

    health = probe.wait(f"{ROOT}/health", lambda health: health["refused"]["labels"])
    assert set(paths(health)) - {"store.error", "history.error"} == {
        figure.path for figure in FIGURES
    }
    metrics = {
        (sample.name.removeprefix("iobt_edge_"), *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(get(port, "/metrics")[1])
        for sample in family.samples
    }
    assert metrics["taken_total", "readings"] == health["taken"]["readings"] == 1
    assert metrics["refused_total", "malformed", "readings"] == 1
    assert metrics["online",] == metrics["store_ok",] == 1
    assert metrics["memory_bytes",] == pytest.approx(health["memory_mb"] * 2**20, rel=0.2)
    assert health["silent_filters"] == ["a/#"]
    assert daemon.wait_for_log("never delivered")["filter"] == "a/#"


def test_it_notifies_systemd_with_no_broker_and_a_long_period_and_sighup_reloads(
    launch, broker, tmp_path
):
    broker.stop()
    (config := tmp_path / "site.toml").touch()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address := str(tmp_path / "n"))
        systemd.settimeout(180)
        env = {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "200000"}
        daemon = launch(broker.url, "--config", config, period=3600, env=env)
        daemon.wait_for_log('"starting"')
        config.write_text("max_rate = 0")
        daemon.send_signal(signal.SIGHUP)  # while it is still starting
        assert [systemd.recv(99) for _ in range(4)] == [b"READY=1", *[b"WATCHDOG=1"] * 3]
        assert "max_rate" in daemon.wait_for_log("not reloaded")["reason"]

        daemon.send_signal(signal.SIGTERM)
        while (state := systemd.recv(99)) == b"WATCHDOG=1":
            pass
        assert (state, daemon.exit_status()) == (b"STOPPING=1", 0)


FAIL_WHILE_FILE_EXISTS = """
import os
from iobt_edge.daemon import session
from iobt_edge.daemon.publish.events import EventPublisher
from iobt_edge.engine import Engine

def failing(*arguments, works={method}):
    if os.path.exists("{file}"):
        raise MemoryError
    return works(*arguments)

{method} = failing
session.STATUS_INTERVAL = 0.05
"""


@pytest.mark.parametrize("method", ["Engine.tick", "EventPublisher._on_prediction"])
def test_while_frames_keep_failing_nothing_says_that_it_is_well(broker, probe, tmp_path, method):
    def heartbeats():
        count = 0
        with suppress(BlockingIOError):
            while True:
                count += systemd.recv(99, socket.MSG_DONTWAIT) == b"WATCHDOG=1"
        return count

    def wait_for_status(state):
        probe.skip(f"{ROOT}/status")
        probe.wait(f"{ROOT}/status", lambda status: status["state"] == state)

    fault, port = tmp_path / "fault", free_port()
    env = {"NOTIFY_SOCKET": str(tmp_path / "n"), "WATCHDOG_USEC": "100000"}
    prelude = FAIL_WHILE_FILE_EXISTS.format(method=method, file=fault)
    options = {"period": 0.25, "env": env, "http": f"127.0.0.1:{port}", "prelude": prelude}
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
        closing(DaemonProcess(broker.url, **options)) as daemon,
    ):
        systemd.bind(env["NOTIFY_SOCKET"])
        daemon.wait_for_log("serving HTTP")
        probe.wait(PREDICTION)
        assert (get(port, "/healthz")[0], heartbeats() > 0) == (200, True)

        fault.touch()
        wait_for_status("offline")
        heartbeats()
        for _ in range(4):
            assert daemon.wait_for_log("MemoryError")["cause"] == "frame"
        assert (get(port, "/healthz")[0], heartbeats()) == (503, 0)

        fault.unlink()
        wait_for_status("online")
        probe.skip(PREDICTION)
        probe.wait(PREDICTION)
        assert (get(port, "/healthz")[0], heartbeats() > 0) == (200, True)
