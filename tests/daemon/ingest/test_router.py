from unittest.mock import Mock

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
