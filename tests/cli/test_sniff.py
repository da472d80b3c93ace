import base64
import csv
import json
import signal
import subprocess
import sys
import tomllib

import msgpack
import numpy as np
import pytest

from iobt_edge.cli.main import main
from iobt_edge.formats.recording.reader import Recording
from iobt_edge.protocol import split_feature
from iobt_edge.settings import Settings

PORCH = {"topic": "zigbee2mqtt/porch", "payload": '{"temperature": 3.5, "linkquality": 90}'}
PLUG = {"topic": "tele/plug/SENSOR", "payload": '{"ENERGY": {"Power": 40}}'}


@pytest.fixture
def sniff(tmp_path, capsys):
    """Runs the command on these messages, and returns its status, output and complaints."""

    def run(messages, *flags):
        path = tmp_path / "messages.jsonl"
        lines = (line if isinstance(line, str) else json.dumps(line) for line in messages)
        path.write_text("\r\n\r\n".join(lines), encoding="utf-8-sig")
        return main(["sniff", "--messages", str(path), *map(str, flags)]), *capsys.readouterr()

    return run


def config_in(output):
    return Settings.model_validate(tomllib.loads(output[output.index("# A config") :]))


def test_json_has_one_line_for_each_message(sniff):
    messages = [
        PORCH | {"retain": True},
        {"topic": "zigbee2mqtt/porch/availability", "payload": "offline"},
        {"topic": "zigbee2mqtt/porch/set", "payload": '{"level": 1}'},
        {"topic": "zigbee2mqtt/porch", "payload": '{"broken'},
    ]
    status, output, _ = sniff(messages, "--preset", "zigbee2mqtt", "--json")
    assert status == 0
    assert list(map(json.loads, output.splitlines())) == [
        {"sensor": "porch", "readings": {"temperature": 3.5}},
        {"sensor": "porch", "online": False},
        {"ignore": True},
        {"ignore": True},
    ]


def test_a_payload_may_be_base64(sniff):
    payload = base64.b64encode(msgpack.packb({"lux": 3})).decode()
    message = {"topic": "sensors/door", "payload": payload, "encoding": "base64"}
    _, output, _ = sniff([message], "--preset", "native", "--json")
    assert json.loads(output) == {"sensor": "door", "readings": {"lux": 3}}


def test_presets_are_recognised_and_the_config_is_valid(sniff):
    stray = {"topic": "plant/[bold]\x1b[2J\nperiod = 9", "payload": "1"}
    _, output, _ = sniff([PORCH, PLUG, stray])
    for words in "temperature = 3.5", "linkquality", "no source", "[bold]":
        assert words in output
    assert "\x1b" not in output
    settings = config_in(output)
    assert [source.preset for source in settings.sources] == ["zigbee2mqtt", "tasmota"]
    assert settings.period == 1


def test_a_saved_recording_holds_on_change_values_and_keeps_names_as_text(sniff, tmp_path):
    formula = PORCH | {"topic": "zigbee2mqtt/=1,a.b"}
    will = {"topic": "zigbee2mqtt/bridge/state", "payload": "offline"}
    saved = tmp_path / "site.csv"
    sniff([formula, PLUG, will, PORCH | {"retain": True}], "--save", saved)
    header = next(csv.reader(saved.read_text().splitlines()))
    assert not [name for name in header if name.startswith("=")]
    recording = Recording(saved)
    assert list(map(split_feature, recording.features)) == [
        ("=1,a.b", "temperature"),
        ("plug", "ENERGY.Power"),
    ]
    (block,) = recording.blocks()
    np.testing.assert_array_equal(block.values[:, 0], [3.5, 3.5, np.nan])


@pytest.mark.parametrize("apart", [0.7, 1, 1.3])
def test_samples_are_saved_a_row_each_and_evenly_despite_jitter(sniff, tmp_path, apart):
    block = {"topic": "sensors/motor", "payload": {"rate": 64, "x": list(range(64))}}
    _, _, complaints = sniff([block, block], "--save", tmp_path / "motor.csv", "--period", apart)
    (rows,) = Recording(tmp_path / "motor.csv").blocks()
    assert rows.values[:, 0].tolist() == [*range(64), *range(64)]
    np.testing.assert_allclose(np.diff(rows.times), 1 / 64)
    assert "--window" in complaints


def test_the_input_is_never_overwritten(sniff, tmp_path):
    (tmp_path / "alias").symlink_to(tmp_path / "messages.jsonl")
    status, _, complaints = sniff([PORCH], "--save", tmp_path / "alias")
    assert (status, "overwrite" in complaints) == (2, True)
    assert "porch" in (tmp_path / "messages.jsonl").read_text()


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
    status, _, complaints = sniff([PORCH, line], *flags)
    assert status == 2
    assert cause in complaints


def test_it_listens_until_interrupted_and_saves_what_it_heard(broker, probe, tmp_path):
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
