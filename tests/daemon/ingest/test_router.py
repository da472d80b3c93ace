from unittest.mock import Mock

import pytest

from iobt_edge.daemon.bus import ControlMessage
from iobt_edge.daemon.ingest.router import Router
from iobt_edge.daemon.topics import Topics
from iobt_edge.settings import Settings
from tests.support.gateway import strict_bus


def test_reserved_and_node_topics_go_to_the_bus_and_only_the_rest_are_readings():
    bus, queue, on_bus = strict_bus(), Mock(), []
    bus.subscribe(ControlMessage, lambda message: on_bus.append(message[:3]))
    topics = Topics("hall", "sensors")
    router = Router(Settings(), topics, ["#"], ["home/status"], bus, queue, Mock())
    assert router.subscriptions["home/status"] == 0
    control = [("home/status", b"21", True), ("iobt/hall/request/status", b"{}", False)]
    router.route([("door", b"1", False), *control, ("door", b"2", False)])
    assert on_bus == control
    readings = [call.args[:2] for call in queue.add_readings.mock_calls]
    assert readings == [("door", b"1"), ("door", b"2")]
    assert router.silent == []


@pytest.mark.parametrize("reserved", [[], ["homeassistant/status"]])
def test_home_assistants_birth_reaches_a_zigbee2mqtt_source_even_if_it_is_reserved(reserved):
    settings, queue = Settings(sources=[{"preset": "zigbee2mqtt"}]), Mock()
    router = Router(
        settings, Topics("hall", "sensors"), ["z/#"], reserved, strict_bus(), queue, Mock()
    )
    assert [*router.subscriptions, *router.optional_filters].count("homeassistant/status") == 1
    router.route([("homeassistant/status", b"online", False)])
    assert queue.add_readings.call_count == 1
    assert router.silent == ["z/#"]
