from structlog.testing import capture_logs

from iobt_edge.daemon.outbox import Outbox
from iobt_edge.daemon.reporter import Reporter
from iobt_edge.daemon.topics import Topics
from iobt_edge.events import Forgetting, MemberSummary, Selection


def selection(*sensors, shortfall=None):
    members = tuple(MemberSummary((f"{sensor}.value",), (sensor,), 0.5) for sensor in sensors)
    return Selection(0, "door", members, max(len(sensors) - 1, 0), shortfall, {}, (), ())


def logged(*events):
    with capture_logs() as lines:
        Reporter(Outbox(), Topics("hall", "sensors")).report(events)
    return [line["event"] for line in lines]


def test_a_routine_reselection_is_not_logged():
    assert logged(selection(), selection("a", "b"), selection("a", "c")) == ["selection changed"]


def test_a_shortfall_is_logged_once_and_forgetting_each_time():
    short = selection("a", shortfall="only one sensor is useful")
    assert logged(selection(), short, short, Forgetting(0, "door", 90)) == [
        "selection changed",
        "tolerates falls short",
        "forgot contradicted frames",
    ]
