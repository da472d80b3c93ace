"""`ctl nodes` believes only what is live."""

import subprocess
import sys
import time

from iobt_edge.cli.ctl import nodes
from tests.support.daemon import NODE, ROOT
from tests.support.requests import Ctl

WRONG_CLOCK = """
import time
time.time = lambda true=time.time: true() - 86_400
from iobt_edge.daemon import session
session.STATUS_INTERVAL = 0.1
"""


def test_a_short_timeout_goes_by_the_time_in_each_status_and_needs_no_numba(broker, probe):
    probe.publish("iobt/yard/status", {"state": "offline"}, retain=True)
    for node, sent in ("hall", time.time()), ("shed", time.time() - 3600), ("well", None):
        probe.publish(f"iobt/{node}/status", {"state": "online", "time": sent}, retain=True)
    for node, link in ("well", "0"), ("hall", "1"):
        probe.publish(f"iobt/{node}/link", link, retain=True)
    probe.publish("iobt/junk/status", "[", retain=True)
    command = [sys.executable, "-X", "importtime", "-m", "iobt_edge", "ctl", "nodes"]
    flags = ["--broker", broker.url, "--timeout", "1"]
    done = subprocess.run([*command, *flags], capture_output=True, text=True, check=True)
    assert done.stdout == "NODE  STATE\nhall  online\nshed  stale\nwell  cut off\nyard  offline\n"
    assert "numba" not in done.stderr


def test_a_live_node_is_online_and_a_dead_one_is_stale_whatever_their_clocks_say(
    online, broker, probe, monkeypatch
):
    monkeypatch.setattr(nodes, "STALE_AFTER", 2.0)
    online(prelude=WRONG_CLOCK, period=1)
    first, second = probe.wait(f"{ROOT}/status"), probe.wait(f"{ROOT}/status")
    assert first["time"] < second["time"] < time.time() - 80_000

    # What a broker still holds after it lost power together with a daemon.
    probe.publish("iobt/dead/status", {"state": "online", "time": time.time() + 2}, retain=True)
    listed = Ctl("--broker", broker.url)("nodes")
    assert listed == [{"node": "dead", "state": "stale"}, {"node": NODE, "state": "online"}]
