"""More messages than a test could send one by one."""

import threading

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tests.support.client import Probe

TICK = 0.01  # seconds


def send_burst(port, messages):
    """Returns once the broker has every (topic, payload)."""
    with Probe(port, ["nothing"]) as sender:
        for topic, payload in messages:
            sender.publish(topic, payload, qos=0)
        sender.publish("delivered", b"")


class Flood(threading.Thread):
    """While in use, sends about `rate` messages a second, each made by `payload`."""

    def __init__(self, port, topic, payload, rate):
        super().__init__()
        self._port, self._topic, self._payload, self._rate = port, topic, payload, rate
        self._done = threading.Event()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self.join()

    def run(self):
        client = Client(CallbackAPIVersion.VERSION2)
        client.connect("127.0.0.1", self._port)
        while not self._done.wait(TICK):
            for _ in range(int(self._rate * TICK)):
                client.publish(self._topic, self._payload())
        client.disconnect()
