import random
import subprocess
import sys

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from iobt_edge.daemon.alarms.events import AlarmChange, AlarmState
from iobt_edge.daemon.web.site_metrics import SiteCollector
from iobt_edge.engine import Engine
from iobt_edge.protocol import Decision, Label
from iobt_edge.settings import EngineSettings

ODD = 'x"} 1 \\n {{é}}'


def scrape(engine, alarms=()):
    text = generate_latest(SiteCollector(engine, ["door", "level"], lambda: alarms)).decode()
    return {
        (sample.name.removeprefix("iobt_edge_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


@pytest.mark.usefixtures("no_features_from_time")
def test_predictions_alarms_and_sensors_are_served_escaped_and_bounded(monkeypatch):
    engine = Engine(EngineSettings(tasks={"door": {}, "level": {"kind": "regression"}}))
    unheard = AlarmChange(0, "a", "door", AlarmState.RAISED, 0, "", None, "no current readings")
    metrics = scrape(engine, [unheard])
    assert (metrics["alarm_raised", "a", "door"], metrics["alarm_known", "a", "door"]) == (1, 0)
    assert metrics["prediction_known", "door"] == metrics["tolerates", "door"] == 0
    assert ("confidence", "door") not in metrics

    rng = random.Random(0)
    engine.observe("passer-by", {"x": 1}, 0)
    for time in range(200):
        level = time // 5 % 2
        for sensor in "a", "b", "c", ODD:
            engine.observe(sensor, {"x": rng.gauss(level, 0.05)}, time)
        engine.tick(time)
        engine.label("door", Label(ODD if level else "shut"), time)
        engine.label("level", Label(10 * level), time)
    metrics = scrape(engine)
    assert [metrics["prediction_class", name, "door"] for name in (ODD, "shut")] == [1, 0]
    assert metrics["prediction_value", "level"] == pytest.approx(10, abs=2)
    assert metrics["confidence", "door"] == engine.prediction("door").confidence
    assert metrics["tolerates", "door"] == engine.selection("door").tolerates > 0
    assert metrics["sensor_state", ODD, "trusted"] == metrics["sensors", "absent"] == 1
    assert {key[1] for key in metrics if key[0] == "sensor_problem"} == {"a", "b", "c", ODD}

    engine.decide("c", Decision.QUARANTINE, "", 200)
    monkeypatch.setattr("iobt_edge.daemon.web.site_metrics.MAX_SENSORS", 2)
    metrics = scrape(engine)
    problems = {key[1]: value for key, value in metrics.items() if key[0] == "sensor_problem"}
    assert (problems, metrics["sensors_omitted",]) == ({"c": 1, "a": 0}, 3)


def test_a_daemon_starts_without_loading_the_prometheus_client():
    program = "import sys, iobt_edge.daemon.app, iobt_edge.daemon.web.scraping; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert b"prometheus_client" not in loaded.stdout
