"""`ctl` against scripted responses. The daemon's tests run it against a real daemon."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from iobt_edge.cli.ctl import client as ctl_client
from tests.support.broker import needs_mosquitto
from tests.support.daemon import NODE, ROOT
from tests.support.requests import Ctl


def run_against(probe, ctl, words, *responses):
    """Run `ctl` against these responses. Returns its outcome and its last request."""
    with ThreadPoolExecutor() as pool:
        running = pool.submit(ctl.run, *words)
        for command, response in responses:
            request = probe.wait(f"{ROOT}/request/{command}")
            for junk in ("[", {"id": "another's", "ok": False}):
                probe.publish(f"{ROOT}/response/{command}", junk)
            probe.publish(f"{ROOT}/response/{command}", {"id": request["id"], **response})
        return running.result(), request


def test_a_missing_response_is_explained(broker, probe, monkeypatch):
    monkeypatch.setattr(ctl_client, "SHORT_TIMEOUT", 0.3)
    ctl = Ctl("--broker", broker.url, "--node", NODE)
    assert "no node test is known" in ctl.error("status", status=1)
    probe.publish(f"{ROOT}/status", {"state": "offline"}, retain=True)
    assert "test is offline" in ctl.error("reset", "--task", "default", status=1)
    probe.publish(f"{ROOT}/status", {"state": "online"}, retain=True)
    assert "ACLs and bridges" in ctl.error("status", "--timeout", "0.3", status=1)
    assert not probe.heard[f"{ROOT}/request/reset"]

    nonce = ("nonce", {"ok": True, "result": {"nonce": "1f"}})
    probe.skip(f"{ROOT}/request/nonce")
    (status, _, err), _ = run_against(probe, ctl, ["pause", "--timeout", "1"], nonce)
    assert status == 1
    assert "It may have run" in err
    broker.stop()
    assert "cannot reach" in ctl.error("status", status=1)


def test_what_comes_off_the_network_stays_text(broker, probe):
    ctl = Ctl("--broker", broker.url, "--node", NODE)
    name = "\x1b[2J\x9b[bold]\u202e\n"
    result = {name: [{name: name, "since": 1e300, "more": {name: [name]}}]}
    for words, response in [
        ([], {"ok": True, "result": result}),
        ([], {"ok": False, "error": name}),
        (["--json"], {"ok": True, "result": result}),
    ]:
        (_, out, err), _ = run_against(probe, ctl, ["sensors", *words], ("sensors", response))
        assert "[bold]" in out + err
        assert all(line.isprintable() for line in (out + err).split("\n"))
    assert json.loads(out) == result


def test_an_age_is_left_for_the_gateways_clock_and_a_date_is_not(broker, probe):
    _, request = run_against(
        probe,
        Ctl("--broker", broker.url),
        ["take-back", "2020-01-01T00:00Z", "10m", "--node", NODE],
        ("nonce", {"ok": True, "result": {"nonce": "1f"}}),
        ("take-back", {"ok": True, "result": {}}),
    )
    assert (request["start"], request["end"], request["nonce"]) == (1_577_836_800, "10m", "1f")


def test_mistakes_are_refused_before_connecting(broker, tmp_path):
    ctl = Ctl("--broker", broker.url)
    broker.stop()
    assert "--task" in ctl.error("reset")
    assert "an age such as 10m" in ctl.error("take-back", "600", "now")
    assert "end is before start" in ctl.error("take-back", "now", "10m")
    assert "whole number" in ctl.error("limits", "--members", "many")
    assert "too large" in ctl.error("limits", "--budget-sensors", 10**23)
    assert "No such file" in ctl.error("pause", "--key-file", tmp_path / "none")
    assert "c0de" not in ctl.error("pause", "--key-file", "c0de" * 16)


@needs_mosquitto
def test_a_request_that_an_mqtt_5_broker_refuses_is_explained(broker, tmp_path):
    (acl := tmp_path / "acl").write_text("topic read #\n")
    broker.restart(f"allow_anonymous true\nacl_file {acl}")
    ctl = Ctl("--broker", broker.url, "--node", NODE, "--mqtt-version", "5")
    assert f"{ROOT}/request/status: Not authorized" in ctl.error("status", status=1)


@pytest.mark.parametrize(
    "mistake",
    [
        "perod = 1",
        "period = -1",
        "period = 0.5s",
        "sources = [\n  { preset = 'tasmota },\n]",
        "[tasks.door]\nmembrs = 3",
        "[tasks.door\nnode = 'another'",
        "nod = 'another'",
    ],
)
def test_a_mistake_in_a_setting_that_ctl_does_not_use_is_only_a_warning(
    broker, probe, tmp_path, mistake
):
    (config := tmp_path / "site.toml").write_text(
        f"broker = '{broker.url}'\nnode = '{NODE}'\n{mistake}\n"
    )
    answer = "sensors", {"ok": True, "result": []}
    (status, out, err), _ = run_against(probe, Ctl("--config", config), ["sensors"], answer)
    assert (status, out) == (0, "none\n")
    assert err.startswith(f"iobt-edge: warning: {config}")


@pytest.mark.parametrize(
    "mistake", ["nod = 'hall'", "node = hall", "node = 'a b'", "[tasks.door]\nnode = 'hall'"]
)
def test_a_mistake_that_could_send_a_command_to_another_node_stops_ctl(broker, tmp_path, mistake):
    (config := tmp_path / "site.toml").write_text(mistake)
    assert "nod" in Ctl("--config", config, "--broker", broker.url).error("pause")
