from unittest.mock import ANY, Mock, call

from paho.mqtt.client import MQTTMessage

from iobt_edge.daemon.feeds import Feeds
from iobt_edge.daemon.inbox import Inbox
from iobt_edge.daemon.outbox import Outbox
from iobt_edge.daemon.reporter import Reporter
from iobt_edge.daemon.topics import Topics
from iobt_edge.protocol import Label
from iobt_edge.sources import Source

LABEL = "iobt/hall/label/default"
NATIVE = Source(preset="native")


class NotingEngine:
    """Notes labels, and fails on readings as a defect would."""

    def __init__(self):
        self.labels = []

    def observe(self, sensor, *details):
        raise IndexError(sensor)

    def label(self, task, label, time):
        self.labels.append(label)
        return []


def inbox_of(engine, source=NATIVE, link=None):
    outbox, topics = Outbox(), Topics("hall", "sensors")
    outbox.attach(link)
    feeds = Feeds([source], engine, topics.own_prefix, period=1)
    return Inbox(engine, feeds, Reporter(outbox, topics, feeds.forget), outbox, topics)


def message(payload):
    made = MQTTMessage()
    made.payload = payload
    return made


def test_a_defect_in_handling_a_message_is_counted_and_goes_no_further():
    inbox = inbox_of(NotingEngine())
    inbox.take_readings("sensors/door", message(b"1"), live=True)
    assert inbox.refused_readings.counts == {"internal_error": 1}


def test_a_label_that_waited_teaches_nothing_but_ends_the_running_label():
    engine = NotingEngine()
    inbox = inbox_of(engine)
    inbox.take_label(LABEL, message(b'{"value": "open", "for": 60}'), live=True)
    inbox.take_label(LABEL, message(b'{"value": "shut", "for": 60}'), live=False)
    assert engine.labels == [Label("open", duration=60), Label(None)]
    assert inbox.refused_labels.counts == {"waited": 1}


def test_a_context_counts_in_any_spelling_and_though_it_is_retained():
    engine = Mock()
    inbox = inbox_of(engine)
    for payload in b"night", b'"night"', b'{"value": "night"}', b"":
        retained = message(payload)
        retained.retain = True
        inbox.take_context("home/mode", retained, "door")
    assert engine.set_context.mock_calls == [call("door", "night")] * 3
    assert inbox.refused_contexts.counts.total() == 1


def test_a_decoders_reply_is_published():
    link = Mock()
    inbox = inbox_of(Mock(), Source(preset="sparkplug-b", rebirth=True), link)
    data_without_a_birth = bytes.fromhex("1204 1002 5007 1801")  # alias 2 is 7; seq 1
    inbox.take_readings("spBv1.0/mill/NDATA/line2", message(data_without_a_birth), live=True)
    link.publish_nowait.assert_called_once_with("spBv1.0/mill/NCMD/line2", ANY, qos=0)
