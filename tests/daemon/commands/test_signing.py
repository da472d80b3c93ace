"""Who may command a real daemon, and that a command runs once."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from iobt_edge.control.keys import read_key
from iobt_edge.control.schema import COMMANDS
from iobt_edge.daemon.commands.server import BUSY_BURST
from tests.support.broker import MOSQUITTO
from tests.support.daemon import NODE, ROOT
from tests.support.requests import Caller, Ctl, mutate, odd_fields

PROJECT = Path(__file__).parents[3]


def paused(ctl):
    return ctl("status")["tasks"]["default"]["paused"]


def test_a_change_needs_the_key_and_runs_once_even_across_a_restart(
    online, broker, probe, tmp_path
):
    daemon = online(state_dir=tmp_path)
    ctl = Ctl("--broker", broker.url, "--node", NODE, "--state-dir", tmp_path)
    key_file = tmp_path / "control.key"
    caller = Caller(probe, read_key(key_file))
    assert caller.send("status", '{"id": 1}')["result"]["node"] == NODE
    unsigned = caller.send("reset", '{"id": 2, "task": "default"}')
    assert not unsigned["ok"]
    assert "must be signed: use `iobt-edge ctl reset`" in unsigned["error"]

    pause, held_up = caller.prepare("pause"), caller.prepare("pause")
    assert caller.send("resume", pause)["cause"] == "bad_signature"
    assert caller.send("pause", pause, retain=True)["ok"]
    assert paused(ctl)
    ctl("resume")
    assert caller.send("pause", pause)["cause"] == "replayed"

    daemon.stop(signal.SIGKILL)
    probe.publish(f"{ROOT}/request/pause", held_up)  # the broker keeps it for the daemon
    lines, daemon = daemon.lines, online(state_dir=tmp_path)
    for request in (pause, held_up):
        assert caller.send("pause", request)["cause"] == "unknown_nonce"
    assert not paused(ctl)

    elsewhere = Ctl("--broker", broker.url, "--node", NODE, "--state-dir", tmp_path / "none")
    assert not paused(elsewhere)
    assert "give --key-file" in elsewhere.error("pause")
    ctl.text("key", "export", tmp_path / "copy")
    elsewhere("pause", "--key-file", tmp_path / "copy")
    ctl.text("key", "rotate")
    assert "has been rotated" in elsewhere.error("resume", "--key-file", tmp_path / "copy")
    assert paused(elsewhere)
    ctl("resume")

    output = "".join([*lines, *daemon.lines, str(dict(probe.heard))]).encode()
    assert caller.key not in output
    assert read_key(key_file) not in output


def test_with_a_damaged_key_all_else_works_and_each_request_is_answered_once(
    launch, broker, probe, tmp_path
):
    (tmp_path / "control.key").write_text("c0ffee")
    daemon = launch(broker.url, state_dir=tmp_path)
    daemon.wait_for_log("key rotate")
    daemon.wait_for_log('"online"')
    probe.wait(f"{ROOT}/prediction/default")
    caller = Caller(probe, b"0" * 64)
    assert caller.send("pause", caller.prepare("pause"))["cause"] == "no_key"
    assert (tmp_path / "control.key").read_text() == "c0ffee"

    rng = random.Random(0)
    for _ in range(BUSY_BURST):
        command = rng.choice(list(COMMANDS.values()))
        payload = json.dumps(odd_fields(rng, command)).encode()
        payload = rng.choice([payload, payload, mutate(rng, payload), b"", payload * 900])
        name = rng.choice([command.name] * 8 + ["no/such", ""])
        probe.publish(f"{ROOT}/request/{name}", payload, qos=0)
    last = caller.send("status", '{"id": "last"}')
    counts = {"request": Counter(), "response": Counter()}
    for topic, payloads in list(probe.heard.items()):
        if parts := re.fullmatch(f"{ROOT}/(request|response)/(.*)", topic):
            counts[parts[1]][parts[2]] = len(payloads)
    assert counts["request"] == counts["response"]
    assert counts["request"].total() > BUSY_BURST
    assert last["ok"]
    assert len(daemon.lines) < 150

    ctl = Ctl("--broker", broker.url, "--node", NODE, "--state-dir", tmp_path)
    ctl.text("key", "rotate")
    ctl("pause")
    assert paused(ctl)


@pytest.mark.skipif(
    not (MOSQUITTO and shutil.which("mosquitto_rr") and shutil.which("openssl")),
    reason="needs Mosquitto, its clients and openssl",
)
def test_the_shell_example_in_the_docs_signs(online, broker, tmp_path):
    online(state_dir=tmp_path)
    page = (PROJECT / "docs/security.md").read_text()
    script = re.search(r"```sh\n(# Needs HOST.*?)```", page, re.DOTALL)[1]
    given = {"HOST": "127.0.0.1", "PORT": str(broker.port), "NODE": NODE}
    env = os.environ | given | {"KEY_FILE": str(tmp_path / "control.key")}
    response = json.loads(subprocess.check_output(["sh", "-c", script], env=env))
    assert (response["id"], response["ok"]) == (2, True)


@pytest.mark.skipif(not MOSQUITTO, reason="needs Mosquitto")
def test_the_shipped_acl_lets_each_user_do_only_their_part(launch, broker, tmp_path):
    users = ("gateway", "sensor", "teacher", "operator", "viewer")
    passwords, acl = tmp_path / "passwd", tmp_path / "acl"
    passwords.write_text("".join(f"{user}:secret\n" for user in users))
    subprocess.run(["mosquitto_passwd", "-U", passwords], check=True)
    shipped = (PROJECT / "deploy/mosquitto/acl").read_text()
    acl.write_text(shipped.replace("iobt/gateway/", f"{ROOT}/"))
    broker.stop()
    broker.start(f"allow_anonymous false\npassword_file {passwords}\nacl_file {acl}")

    def url(user):
        return broker.url.replace("//", f"//{user}:secret@")

    def client(tool, user, topic, *flags):
        command = [f"mosquitto_{tool}", "-L", f"{url(user)}/{topic}", "-q", "1", *flags]
        return subprocess.check_output(command, timeout=30)

    def ask(command, **fields):
        flags = ["-e", f"{ROOT}/response/{command}", "-m", json.dumps({"id": 1} | fields)]
        return json.loads(client("rr", "operator", f"{ROOT}/request/{command}", *flags))

    daemon = launch(url("gateway"), env={"IOBT_EDGE_COMMANDS": "acl"})
    daemon.wait_for_log('"online"')
    ctl = Ctl("--broker", url("operator"), "--node", NODE, "--state-dir", tmp_path / "none")
    nonce = ask("nonce")["result"]["nonce"]
    for user in ("sensor", "teacher", "viewer"):
        client("pub", user, f"sensors/{user}", "-m", "1")
        client("pub", user, f"{ROOT}/label/{user}", "-m", "open")
        client("pub", user, f"{ROOT}/request/pause", "-m", json.dumps({"id": 1, "nonce": nonce}))
        client("pub", user, "iobt/forged/status", "-r", "-m", '{"state": "online"}')
    assert json.loads(client("sub", "viewer", f"{ROOT}/sensor/+", "-C", "1"))["sensor"] == "sensor"
    assert [sensor["sensor"] for sensor in ctl("sensors")] == ["sensor"]
    assert ctl("nodes") == [{"node": NODE, "state": "online"}]
    assert not paused(ctl)

    assert ask("pause")["cause"] == "no_nonce"
    assert ask("pause", nonce=nonce)["ok"]
    ctl("resume")
    assert ask("pause", nonce=nonce)["cause"] == "replayed"
    assert not paused(ctl)
    daemon.stop()
    refused = [json.loads(line)["topic"] for line in daemon.lines if "label refused" in line]
    assert refused == [f"{ROOT}/label/teacher"]
