from structlog.testing import capture_logs

from iobt_edge.daemon.counters import LOG_BURST
from iobt_edge.daemon.publish.events import EventPublisher
from iobt_edge.daemon.publish.outbox import Outbox
from iobt_edge.daemon.topics import Topics
from iobt_edge.events import Forgetting, MemberSummary, Selection, SensorChange
from iobt_edge.protocol import State
from tests.support.gateway import strict_bus


def selection(*sensors, shortfall=None):
    members = tuple(MemberSummary((f"{sensor}.value",), (sensor,), 0.5) for sensor in sensors)
    return Selection(0, "door", members, max(len(sensors) - 1, 0), shortfall, {}, (), ())


def logged(*events, key="event"):
    EventPublisher(bus := strict_bus(), Outbox(), Topics("hall", "sensors"))
    with capture_logs() as lines:
        bus.publish(*events)
    return [line[key] for line in lines]


def test_a_routine_reselection_is_not_logged():
    assert logged(selection(), selection("a", "b"), selection("a", "c")) == ["selection changed"]


def test_a_shortfall_is_logged_once_and_forgetting_each_time():
    short = selection("a", shortfall="only one sensor is useful")
    assert logged(selection(), short, short, Forgetting(0, "door", 90)) == [
        "selection changed",
        "tolerates falls short",
        "forgot contradicted frames",
    ]


def test_a_flood_of_names_is_logged_sparingly_and_hides_no_trusted_sensor():
    flood = [SensorChange(1, f"fake{n}", State.PROBATION, 0.5, "new") for n in range(5000)]
    real = [SensorChange(1, "pump", state, 0, "") for state in (State.TRUSTED, State.ABSENT)]
    lines = logged(real[0], *flood, real[1])
    assert len(lines) < 300
    assert lines[-1] == "sensor absent"


def change(state, confirmed=False):
    return SensorChange(1, "pump", state, 0, "", confirmed=confirmed)


def test_a_suspect_is_a_warning_only_if_its_fault_is_confirmed():
    doubted, confirmed = change(State.SUSPECT), change(State.SUSPECT, confirmed=True)
    levels = logged(doubted, confirmed, change(State.QUARANTINED, confirmed=True), key="log_level")
    assert levels == ["info", "warning", "warning"]


def test_suspicion_is_logged_sparingly_and_hides_neither_end_of_a_problem():
    suspect, trusted = change(State.SUSPECT), change(State.TRUSTED)
    problems = change(State.ABSENT), suspect, change(State.SUSPECT, confirmed=True), trusted
    lines = logged(*[suspect, trusted] * 500, *problems)
    assert lines[LOG_BURST:] == [f"sensor {each.state}" for each in problems]
