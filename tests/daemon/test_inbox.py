from paho.mqtt.client import MQTTMessage

from iobt_edge.daemon.inbox import Inbox
from iobt_edge.daemon.outbox import Outbox
from iobt_edge.daemon.reporter import Reporter
from iobt_edge.daemon.topics import Topics
from iobt_edge.protocol import Label

LABEL = "iobt/hall/label/default"


class NotingEngine:
    """Notes labels, and fails on readings as a defect would."""

    def __init__(self):
        self.labels = []

    def observe(self, sensor, readings):
        raise IndexError(sensor)

    def label(self, task, label, time):
        self.labels.append(label)
        return []


def inbox_of(engine):
    outbox, topics = Outbox(), Topics("hall", "sensors")
    return Inbox(engine, Reporter(outbox, topics), outbox, topics)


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
