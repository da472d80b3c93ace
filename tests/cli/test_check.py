import subprocess
import sys

import pytest

from tests.support.broker import needs_mosquitto
from tests.support.client import retained
from tests.support.daemon import NODE, ROOT
from tests.support.forked import run_command


def check(url, *flags, python=()):
    arguments = "check", "--node", NODE, "--broker", url, *flags
    if not python:
        return run_command(*arguments)
    command = [sys.executable, *python, "-m", "iobt_edge", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def test_check_tries_each_filter_without_numba_and_leaves_a_daemon_alone(online, broker, probe):
    daemon = online(period=0.1)
    probe.publish("sensors/door", "1", retain=True)
    config = daemon.state_dir / "site.toml"
    config.write_text("sources = [{ preset = 'native' }, { preset = 'zigbee2mqtt' }]")
    flags = "--config", config, "--state-dir", daemon.state_dir
    done = check(broker.url, *flags, python=["-X", "importtime"])
    assert done.returncode == 0
    assert "ok       sensors/# delivers" in done.stdout
    assert "warning  nothing came on zigbee2mqtt/" in done.stdout
    assert "numba" not in done.stderr
    assert all(b"online" in status for status in probe.heard[f"{ROOT}/status"])
    assert retained(broker.port, f"{ROOT}/echo") == set()
    assert not [line for line in daemon.lines if "no broker" in line]


@needs_mosquitto
def test_check_finds_an_acl_that_grants_a_subscription_and_never_serves_it(broker, tmp_path):
    (acl := tmp_path / "acl").write_text("topic read sensors/#\ntopic write iobt/#\n")
    broker.restart(f"allow_anonymous true\nacl_file {acl}")
    done = check(broker.url)
    assert done.returncode == 1
    assert f"read and write {ROOT}/#" in done.stderr


@needs_mosquitto
@pytest.mark.parametrize("lack", ["retain_available false", "max_qos 0"])
def test_check_fails_on_a_broker_without_retain_or_qos_1(broker, lack):
    broker.restart(f"allow_anonymous true\n{lack}")
    done = check(broker.url)
    assert done.returncode == 1
    assert "needs retained messages and QoS 1" in done.stderr


def test_a_bad_config_exits_2_and_a_missing_broker_1(broker):
    broker.stop()
    bad, missing = check(broker.url, "--sensor-root", "iobt"), check(broker.url)
    assert (bad.returncode, bad.stdout) == (2, "")
    assert (missing.returncode, "cannot reach" in missing.stderr) == (1, True)
