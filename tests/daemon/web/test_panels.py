"""What the page is told of suspects, faults and the state of the site."""

import orjson
import pytest

from iobt_edge.daemon.web.recent.recorder import PageRecorder
from iobt_edge.daemon.web.recent.timeline import MAX_ENTRIES, MAX_ROUTINE
from iobt_edge.daemon.web.views.panels import MAX_FEATURES, PageView, Panels
from iobt_edge.events import SensorChange, SiteChange
from iobt_edge.protocol import FaultKind, State
from iobt_edge.settings import Settings
from tests.support.gateway import Gateway

SENSORS = {"c": {"tolerance": 5}, "d": {"report_only": True}}


@pytest.fixture
def gateway(tmp_path):
    return Gateway(tmp_path, sensors=SENSORS)


@pytest.fixture
def panel(gateway):
    """Builds the panel of this name, as a browser receives it."""
    recorder = PageRecorder(gateway.engine, gateway.bus, ["default"])
    panels = Panels(Settings(sensors=SENSORS), gateway.engine, recorder, dict, {})

    def built(name):
        build, *arguments = panels.for_view(PageView())[name]
        return orjson.loads(orjson.dumps(build(*arguments), option=orjson.OPT_SERIALIZE_NUMPY))

    return built


def cards(panel):
    return [(c["name"], c["state"], c["problem"], c["less_say"]) for c in panel("sensors")["cards"]]


def test_a_suspect_has_less_say_keeps_its_place_and_needs_no_visit(gateway, panel):
    gateway.live(300, labels=True)
    gateway.faults["c"] = lambda level: level + 0.6
    gateway.live(200)
    assert cards(panel)[2] == ("c", "suspect", False, True)
    assert panel("summary") == {"count": 4, "troubled": 0, "worst": []}


def test_a_suspect_with_a_gross_fault_needs_a_visit(gateway, panel):
    gateway.live(300, labels=True)
    gateway.faults["d"] = lambda _: -9999
    gateway.live(10)
    assert cards(panel)[0] == ("d", "suspect", True, False)
    assert [each["fault"] for each in panel("summary")["worst"]] == ["error_code"]


def test_routine_events_push_no_fault_off_the_timeline(gateway, panel):
    fault = SensorChange(0, "b", State.SUSPECT, 0, "", kind=FaultKind.STUCK, confirmed=True)
    gateway.bus.publish(fault)
    for time in range(MAX_ENTRIES):
        gateway.bus.publish(
            SensorChange(time, "c", State.SUSPECT, 0, "", kind=FaultKind.OFFSET),
            SiteChange(time, ("b", "c")),
            SiteChange(time, ()),
            SensorChange(time, "c", State.TRUSTED, 1, ""),
        )
    *routine, oldest = panel("timeline")
    assert (len(routine), oldest["names"]) == (MAX_ROUTINE, ["b"])
    assert [each["kind"] for each in routine[:3]] == ["trusted", "familiar", "unfamiliar"]


def test_the_timeline_keeps_only_the_latest_faults(gateway, panel):
    gateway.bus.publish(*(SensorChange(0, "b", State.ABSENT, 0, str(n)) for n in range(100)))
    assert [int(each["detail"]) for each in panel("timeline")] == [*range(100)][::-1][:MAX_ENTRIES]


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
    assert [plot["channel"] for _, plot in panel("plots")] == ["level"] * 4
