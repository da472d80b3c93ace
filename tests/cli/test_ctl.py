"""`ctl` with no daemon. tests/daemon/commands has it with one."""

import json
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from iobt_edge.cli.ctl import client as ctl_client
from tests.support.daemon import NODE, ROOT
from tests.support.requests import Ctl


def played(probe, ctl, words, *responses):
    """Run `ctl` against these responses. Returns its outcome and its last request."""
    with ThreadPoolExecutor() as pool:
        running = pool.submit(ctl.run, *words)
        for command, response in responses:
            request = probe.wait(f"{ROOT}/request/{command}")
            for junk in ("[", {"id": "another's", "ok": False}):
                probe.publish(f"{ROOT}/response/{command}", junk)
            probe.publish(f"{ROOT}/response/{command}", {"id": request["id"], **response})
        return running.result(), request


def test_nodes_are_listed_without_numba(broker, probe):
    probe.publish("iobt/yard/status", {"state": "offline"}, retain=True)
    probe.publish("iobt/hall/status", {"state": "online"}, retain=True)
    probe.publish("iobt/well/status", {"state": "online"}, retain=True)
    for node, link in ("well", "0"), ("hall", "1"):
        probe.publish(f"iobt/{node}/link", link, retain=True)
    probe.publish("iobt/junk/status", "[", retain=True)
    command = ["-X", "importtime", "-m", "iobt_edge", "ctl", "nodes", "--broker", broker.url]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True)
    assert done.stdout == "NODE  STATE\nhall  online\nwell  cut off\nyard  offline\n"
    assert "numba" not in done.stderr


def test_silence_is_explained(broker, probe, monkeypatch):
    monkeypatch.setattr(ctl_client, "DOUBT", 0.3)
    ctl = Ctl("--broker", broker.url, "--node", NODE)
    assert "no node test is known" in ctl.error("status", status=1)
    probe.publish(f"{ROOT}/status", {"state": "offline"}, retain=True)
    assert "test is offline" in ctl.error("reset", "--task", "default", status=1)
    probe.publish(f"{ROOT}/status", {"state": "online"}, retain=True)
    assert "ACLs and bridges" in ctl.error("status", "--timeout", "0.3", status=1)
    assert not probe.heard[f"{ROOT}/request/reset"]

    nonce = ("nonce", {"ok": True, "result": {"nonce": "1f"}})
    probe.skip(f"{ROOT}/request/nonce")
    (status, _, err), _ = played(probe, ctl, ["pause", "--timeout", "1"], nonce)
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
        (_, out, err), _ = played(probe, ctl, ["sensors", *words], ("sensors", response))
        assert "[bold]" in out + err
        assert all(line.isprintable() for line in (out + err).split("\n"))
    assert json.loads(out) == result


def test_an_age_is_left_for_the_gateways_clock_and_a_date_is_not(broker, probe):
    _, request = played(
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
    assert "No such file" in ctl.error("pause", "--key-file", tmp_path / "none")
    assert "c0de" not in ctl.error("pause", "--key-file", "c0de" * 16)


def test_the_key_is_rotated_and_exported_with_the_configs_state_folder(tmp_path, monkeypatch):
    (tmp_path / "config.toml").write_text(f'state_dir = "{tmp_path}"')
    monkeypatch.setenv("IOBT_EDGE_CONFIG", str(tmp_path / "config.toml"))
    ctl, copy = Ctl(), tmp_path / "copy"
    assert "--state-dir" in ctl.error("key", "export")
    assert "--state-dir" in ctl.error("key", "rotate", "--state-dir", tmp_path / "none")

    said = ctl.text("key", "rotate") + ctl.text("key", "export", copy)
    key = (tmp_path / "control.key").read_text()
    assert ctl.text("key", "export") == copy.read_text() == key
    assert key.strip() not in said
    assert stat.S_IMODE(copy.stat().st_mode) == 0o600
    assert "exists" in ctl.error("key", "export", copy, status=1)
    assert "no --key-file" in ctl.error("--key-file", copy, "key", "rotate")
