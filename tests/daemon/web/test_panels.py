"""What the page is told of suspects, faults and the state of the site."""

import pytest

from iobt_edge.daemon.bus import BrokerState
from iobt_edge.daemon.web.views.panels import MAX_FEATURES
from iobt_edge.daemon.web.views.timeline import MAX_INCIDENTS, MAX_ROUTINE
from iobt_edge.events import SensorChange, SiteChange
from iobt_edge.protocol import FaultKind, State
from tests.support.gateway import Gateway
from tests.support.page import page_of

SENSORS = {"c": {"tolerance": 5}, "d": {"report_only": True}}


@pytest.fixture
def gateway(tmp_path):
    return Gateway(tmp_path, sensors=SENSORS)


@pytest.fixture
def panel(gateway):
    return page_of(gateway)


def cards(panel):
    return [(c["name"], c["state"], c["problem"], c["less_say"]) for c in panel("sensors")["cards"]]


def test_a_suspect_has_less_say_keeps_its_place_and_needs_no_visit(gateway, panel):
    gateway.live(300, labels=True)
    gateway.faults["c"] = lambda level: level + 0.6
    gateway.live(200)
    assert cards(panel)[2] == ("c", "suspect", False, True)
    assert panel("summary") == {"count": 4, "reporting": 4, "troubled": 0, "worst": []}


def test_a_suspect_with_a_gross_fault_needs_a_visit(gateway, panel):
    gateway.live(300, labels=True)
    gateway.faults["d"] = lambda _: -9999
    gateway.live(10)
    assert cards(panel)[0] == ("d", "suspect", True, False)
    assert [each["fault"] for each in panel("summary")["worst"]] == ["error_code"]


def test_routine_events_push_no_fault_off_the_timeline(gateway, panel):
    fault = SensorChange(0, "b", State.SUSPECT, 0, "", kind=FaultKind.STUCK, confirmed=True)
    gateway.now += 1
    gateway.bus.publish(fault)
    for time in range(MAX_INCIDENTS):
        gateway.now += 1
        gateway.bus.publish(
            SensorChange(time, "c", State.SUSPECT, 0, "", kind=FaultKind.OFFSET),
            SiteChange(time, ("b", "c")),
            SiteChange(time, ()),
            SensorChange(time, "c", State.TRUSTED, 1, ""),
        )
    *routine, fault, start = panel("timeline")["entries"]
    assert (len(routine), fault["subjects"], start["kind"]) == (MAX_ROUTINE, ["b"], "start")
    assert {each["kind"] for each in routine} == {"suspicion", "site"}


def test_the_timeline_keeps_only_the_latest_faults(gateway, panel):
    for number in range(100):
        gateway.now += 1
        gateway.bus.publish(*(SensorChange(0, name, State.ABSENT, 0, str(number)) for name in "bc"))
    timeline = panel("timeline")
    listed = [(int(each["details"]["reason"]), each["subjects"]) for each in timeline["entries"]]
    assert listed == [(99 - back, ["b", "c"]) for back in range(MAX_INCIDENTS)]
    assert timeline["more"]


def test_an_unfamiliar_state_is_shown_while_it_lasts_and_no_sensor_needs_a_visit(gateway, panel):
    gateway.live(600, labels=True)
    assert panel("unfamiliar") is None
    gateway.live(200, doors=["ajar"])
    site = gateway.command("status")["site"]
    assert (site["state"], site["sensors"]) == ("unfamiliar", panel("unfamiliar")["sensors"])
    assert panel("summary")["troubled"] == 0
    gateway.live(400)
    assert panel("unfamiliar") is None
    assert gateway.command("status")["site"]["state"] == "familiar"


def test_the_score_to_expect_is_the_one_that_status_gives(gateway, panel):
    gateway.live(100, labels=True)
    expected = panel("teaching")["expected"]
    assert expected == gateway.task()["expected"]
    assert [each["class"] for each in expected["classes"]] == ["shut", "open"]
    assert expected["score"] > 0.9


def test_features_from_time_are_ranked_but_never_plotted_as_channels(gateway, panel):
    gateway.live(300, labels=True, doors=["shut"] * 4 + ["open"] * 4)
    assert len(gateway.engine.selection("default").relevance) > MAX_FEATURES
    assert len(panel("ensemble")["relevance"]) == MAX_FEATURES
    assert [feature[-6:] for feature, _ in panel("chart")["plots"]["traces"]] == [".level"] * 4


def test_a_sensor_keeps_its_place_in_a_listing_and_a_new_listing_has_the_worst_first(
    gateway, panel
):
    def names(**view):
        return [card["name"] for card in panel("sensors", **view)["cards"]]

    gateway.live(10)
    assert names() == ["b", "best", "c", "d"]
    gateway.command("quarantine", sensor="c")
    assert (names(), names(listing=1)) == (["b", "best", "c", "d"], ["c", "b", "best", "d"])
    assert names(show="troubled") == ["c"]
    gateway.command("release", sensor="c")
    gateway.command("quarantine", sensor="b")
    assert (names(show="troubled"), names(show="troubled", listing=1)) == (["c", "b"], ["b"])


def test_search_takes_words_in_any_order_however_the_name_separates_them(gateway, panel):
    for sensor in "hall.flow_meter", "Flow-Switch", "power meter":
        gateway.engine.observe(sensor, {"value": 1})
    gateway.live(1)
    for find in "flow meter", "flow_meter ", " METER  flow", "flowmeter", "hall.flow":
        assert [card["name"] for card in panel("sensors", find=find)["cards"]] == [
            "hall%2Eflow_meter"
        ]
    assert [panel("sensors", find=find)["found"] for find in ("flow", " ", "2E")] == [2, 7, 0]


def test_no_sensor_counts_as_reporting_while_the_broker_is_unusable(gateway, panel):
    gateway.live(10)
    gateway.bus.publish(BrokerState("frozen", "it is silent"))
    assert panel("summary")["reporting"] == 0
    gateway.bus.publish(BrokerState(outage=None))
    assert panel("summary")["reporting"] == 4
