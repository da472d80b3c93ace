"""An MQTT client that publishes, and waits for messages."""

import json
import socket
import threading
from collections import defaultdict

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

TIMEOUT = 30  # only a failing test waits this long


def send_at_once(sock):
    """Left to itself, TCP holds small messages back for longer than a test's frame lasts."""
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


class Probe:
    """Subscribes to `filters` when it is made, and again after the broker restarts.

    `heard[topic]` holds the raw payloads so far.
    """

    def __init__(self, port, filters=("#",), qos=1):
        self.heard = defaultdict(list)
        self._read = defaultdict(int)
        self._arrival = threading.Condition()
        subscribed = threading.Event()
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        client.on_connect = lambda *_: client.subscribe([(topic, qos) for topic in filters])
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = self._on_message
        client.on_socket_open = lambda _client, _data, sock: send_at_once(sock)
        client.reconnect_delay_set(1, 1)
        client.connect("127.0.0.1", port)
        client.loop_start()
        assert subscribed.wait(TIMEOUT), "the broker did not acknowledge the subscription"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._client.disconnect()
        self._client.loop_stop()

    def publish(self, topic, payload, retain=False, qos=1):
        """Send bytes or text as they are, and anything else as JSON. QoS 1 waits for the broker."""
        if not isinstance(payload, bytes | str):
            payload = json.dumps(payload)
        sent = self._client.publish(topic, payload, qos, retain)
        if qos:
            sent.wait_for_publish(TIMEOUT)
        return sent

    def wait(self, topic, matches=lambda payload: True, timeout=TIMEOUT):
        """The next unread JSON payload on `topic` that matches. An empty payload reads as None."""
        found = []

        def search():
            while not found and self._read[topic] < len(self.heard[topic]):
                payload = json.loads(self.heard[topic][self._read[topic]] or "null")
                self._read[topic] += 1
                if matches(payload):
                    found.append(payload)
            return found

        with self._arrival:
            self._arrival.wait_for(search, timeout)
            assert found, f"no such message on {topic}; the last were {self.heard[topic][-3:]}"
        return found[0]

    def skip(self, topic):
        """Count everything heard so far on `topic` as read."""
        with self._arrival:
            self._read[topic] = len(self.heard[topic])

    def _on_message(self, _client, _data, message):
        with self._arrival:
            self.heard[message.topic].append(message.payload)
            self._arrival.notify_all()


def retained(port, topic_filter):
    """The topics that the broker retains now. At QoS 1, Mosquitto would send only 1,000."""
    with Probe(port, [topic_filter, "end"], qos=0) as latecomer:
        latecomer.publish("end", "null")
        latecomer.wait("end")
    return {topic for topic, payloads in latecomer.heard.items() if payloads[-1]} - {"end"}
