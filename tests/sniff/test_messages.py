import base64
import json
import signal
import subprocess
import sys

import msgpack
import pytest

from iobt_edge.formats.recording.reader import Recording
from tests.support.sniff import PORCH, config_in


def test_a_payload_may_be_base64(sniff):
    payload = base64.b64encode(msgpack.packb({"lux": 3})).decode()
    message = {"topic": "sensors/door", "payload": payload, "encoding": "base64"}
    _, output, _ = sniff([message], "--preset", "native", "--json")
    assert json.loads(output) == {"sensor": "door", "readings": {"lux": 3}}


@pytest.mark.parametrize(
    ("line", "flags", "cause"),
    [
        ("zigbee2mqtt/porch 1", [], "line 3: not valid JSON"),
        ({"payload": "1"}, [], 'line 3: a line is like {"topic"'),
        (PORCH | {"encoding": "base64"}, [], "not base64"),
        (PORCH | {"retain": "no"}, [], "true or false"),
        (PORCH, ["--preset", "zigbee"], "did you mean zigbee2mqtt?"),
        (PORCH, ["--topic", "a/#/b"], "--topic"),
        (PORCH, ["--duration", "1"], "reads a file"),
    ],
)
def test_a_mistake_exits_2_and_names_the_cause(sniff, line, flags, cause):
    status, _, errors = sniff([PORCH, line], *flags)
    assert status == 2
    assert cause in errors


def test_it_listens_until_interrupted_and_saves_what_it_received(broker, probe, tmp_path):
    command = [sys.executable, "-m", "iobt_edge", "sniff", "--broker", broker.url, "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--save", tmp_path / "site.csv"], **pipes) as sniffer:
        try:
            assert "Listening" in sniffer.stderr.readline()
            probe.publish(**PORCH)
            assert json.loads(sniffer.stdout.readline())["sensor"] == "porch"
        finally:
            sniffer.send_signal(signal.SIGINT)
        assert sniffer.wait(30) == 0
    assert Recording(tmp_path / "site.csv").features == ("porch.temperature",)


def test_it_stops_after_its_duration_and_never_loads_numba(broker, probe):
    probe.publish(**PORCH, retain=True)
    command = ["-m", "iobt_edge", "sniff", "--broker", broker.url, "--duration", "0.5"]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *command], capture_output=True, text=True, timeout=60
    )
    assert "only retained" in done.stdout
    assert config_in(done.stdout).broker == broker.url
    assert "numba" not in done.stderr
