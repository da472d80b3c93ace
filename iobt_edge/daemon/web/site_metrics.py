"""Predictions, alarms and sensors' states, for Prometheus.

Names that users chose appear only as the values of labels, which the client library escapes.
The settings bound the number of tasks, classes and alarms, and `MAX_SENSORS` that of sensors.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from iobt_edge.daemon.alarms.events import AlarmChange, AlarmState
from iobt_edge.daemon.problems import is_problem
from iobt_edge.daemon.web.metrics import PREFIX
from iobt_edge.engine import Engine
from iobt_edge.protocol import State

MAX_SENSORS = 1000  # with series of their own: a scrape is rendered between two frames

# Each gauge's labels and meaning.
GAUGES = {
    "prediction_known": (("task",), "Whether the latest frame has a prediction"),
    "prediction_class": (("task", "class"), "Whether this class is predicted"),
    "prediction_value": (("task",), "The predicted number"),
    "confidence": (("task",), "The confidence in the prediction, from 0 to 1"),
    "members": (("task",), "Members that can vote"),
    "tolerates": (("task",), "Sensors that can be lost with a useful member left"),
    "alarm_raised": (("alarm", "task"), "Whether the alarm is raised"),
    "alarm_known": (("alarm", "task"), "Whether the alarm's condition can be checked"),
    "sensors": (("state",), "Sensors in this state"),
    "sensor_state": (("sensor", "state"), "1, for the state that the sensor is in"),
    "sensor_problem": (("sensor",), "Whether the sensor needs a visit"),
    "sensors_omitted": ((), "Sensors that have no series of their own"),
}

Sample = tuple[str, Sequence[str], float]  # a gauge, the values of its labels, and its value


class SiteCollector(Collector):
    def __init__(
        self, engine: Engine, tasks: Iterable[str], alarms: Callable[[], list[AlarmChange]]
    ) -> None:
        self._engine, self._tasks, self._alarms = engine, list(tasks), alarms

    def collect(self) -> Iterable[Metric]:
        gauges = {
            name: GaugeMetricFamily(PREFIX + name, meaning, labels=labels)
            for name, (labels, meaning) in GAUGES.items()
        }
        for name, labels, value in *self._of_tasks(), *self._of_alarms(), *self._of_sensors():
            gauges[name].add_metric(labels, value)
        return gauges.values()

    def _of_tasks(self) -> Iterator[Sample]:
        """A task with no prediction has no class, value or confidence, so charts show a gap."""
        for name in self._tasks:
            task = self._engine.task(name)
            latest, selection = task.prediction, task.selection()
            yield "members", [name], len(selection.members)
            yield "tolerates", [name], selection.tolerates
            yield "prediction_known", [name], latest is not None and latest.prediction is not None
            if latest is None or latest.prediction is None:
                continue
            yield "confidence", [name], latest.confidence
            if isinstance(latest.prediction, str):
                for each in task.classes:
                    yield "prediction_class", [name, each], each == latest.prediction
            else:
                yield "prediction_value", [name], latest.prediction

    def _of_alarms(self) -> Iterator[Sample]:
        for alarm in self._alarms():
            yield "alarm_raised", [alarm.name, alarm.task], alarm.state is AlarmState.RAISED
            yield "alarm_known", [alarm.name, alarm.task], alarm.reason is None

    def _of_sensors(self) -> Iterator[Sample]:
        """Passing sensors are only counted, since each new name would be a new series for ever."""
        changes = [status.change for status in self._engine.sensors()]
        counts, passing = Counter(c.state for c in changes), set(self._engine.passing_sensors())
        for state in State:
            yield "sensors", [state.value], counts[state]
        lasting = [change for change in changes if change.sensor not in passing]
        shown = sorted(lasting, key=lambda c: (not is_problem(c), c.sensor))[:MAX_SENSORS]
        for change in shown:
            yield "sensor_state", [change.sensor, change.state.value], 1
            yield "sensor_problem", [change.sensor], is_problem(change)
        yield "sensors_omitted", [], len(changes) - len(shown)
