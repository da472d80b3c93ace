import json
import subprocess
import sys

import numpy as np
import pytest

from iobt_edge.cli.publish import schedule
from iobt_edge.formats.recording.block import Block
from tests.support.broker import free_port

LABELS = "iobt/gw/label/default"
SITE = "time,s1.temp,s1.light,door,label\n0,20,5,0,empty\n1,21,,1,\n2,,,,lost\n3,22,7,1,busy\n"


@pytest.fixture
def command(tmp_path):
    def command(text, url, *options):
        path = tmp_path / "site.csv"
        path.write_text(text)
        program = [sys.executable, "-m", "iobt_edge", "publish", path]
        return [*program, "--broker", url, "--node", "gw", *options]

    return command


@pytest.fixture
def publish(command, broker, probe):
    """Plays a recording, and returns the payloads that a subscriber heard, by topic."""

    def publish(text, *options):
        subprocess.run(command(text, broker.url, "--speed", "max", *options), check=True)
        probe.publish("end", 1)
        probe.wait("end")
        return {
            topic: [json.loads(payload) for payload in payloads]
            for topic, payloads in probe.heard.items()
            if topic != "end"
        }

    return publish


def test_each_sensor_sends_a_map_and_the_label_follows(publish):
    assert list(publish(SITE).items()) == [
        ("sensors/s1", [{"temp": 20, "light": 5}, {"temp": 21}, {"temp": 22, "light": 7}]),
        ("sensors/door", [{"value": 0}, {"value": 1}, {"value": 1}]),
        (LABELS, [{"value": "empty"}, {"value": "busy"}]),
    ]


def test_labels_stop_and_sensors_fall_silent_at_their_rows(publish):
    heard = publish(SITE, "--stop-labels", "3", "--silence", "s1@1")
    assert heard[LABELS] == [{"value": "empty"}]
    assert heard["sensors/s1"] == [{"temp": 20, "light": 5}]
    assert len(heard["sensors/door"]) == 3


def test_nothing_is_lost_at_full_speed(publish):
    heard = publish("x\n" + "".join(f"{row}\n" for row in range(600)))
    assert heard == {"sensors/x": [{"value": row} for row in range(600)]}


def test_a_name_stays_one_topic_level(publish):
    assert set(publish("a/b.x,c+#.x,d%2Ee.x\n1,2,3\n")) == {
        "sensors/a%2Fb",
        "sensors/c%2B%23",
        "sensors/d.e",
    }


def test_labels_go_to_the_first_task_if_there_is_no_default(publish, tmp_path):
    config = tmp_path / "site.toml"
    config.write_text("[tasks.room]\n[tasks.door]\n")
    assert len(publish(SITE, "--config", config)["iobt/gw/label/room"]) == 2


def due(speed, *blocks):
    blocks = [Block(np.array(t, float), np.zeros((len(t), 1)), [None] * len(t)) for t in blocks]
    return [seconds for seconds, _, _ in schedule(blocks, speed)]


def test_rows_keep_their_spacing_at_any_speed():
    assert due(2, [100, 102, 102], [104, 110]) == [0, 1, 1, 2, 5]
    assert due(1, [0, 3600], [7200]) == [0, 3600, 7200]
    assert due(np.inf, [0, 1], [2]) == [0, 0, 0]


def test_a_long_gap_takes_one_usual_step():
    assert due(1, [0, 1, 86_400], [86_401, 200_000]) == [0, 1, 2, 3, 4]


def test_an_unreachable_broker_is_a_failure(command):
    url = f"mqtt://127.0.0.1:{free_port()}"
    done = subprocess.run(command(SITE, url), capture_output=True, text=True)
    assert done.returncode == 1
    assert f"cannot reach {url}" in done.stderr


def test_losing_the_broker_ends_the_wait_for_the_next_row(command, broker, probe):
    hourly = command(SITE, broker.url, "--speed", str(1 / 3600))
    with subprocess.Popen(hourly, stderr=subprocess.PIPE, text=True) as process:
        try:
            probe.wait(LABELS)
            broker.stop()
            assert process.wait(30) == 1
            assert "connection was lost" in process.stderr.read()
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--speed", "0"], "above 0"),
        (["--speed", "nan"], "above 0"),
        (["--silence", "s1"], "s1@3000"),
        (["--silence", "dor@5"], "no sensor 'dor'; the nearest are door"),
        (["--stop-labels", "-1"], "whole number"),
    ],
)
def test_bad_options_are_refused(command, broker, options, cause):
    done = subprocess.run(command(SITE, broker.url, *options), capture_output=True, text=True)
    assert done.returncode == 2
    assert cause in done.stderr
