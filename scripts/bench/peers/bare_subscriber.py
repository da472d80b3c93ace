"""paho, discarding every reading. On SIGTERM it prints how many there were."""

import signal
import sys

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

received = 0


def count(_client, _data, _message):
    global received
    received += 1


client = Client(CallbackAPIVersion.VERSION2)
client.on_message = count
client.on_subscribe = lambda *_: print("ready", flush=True)
client.connect(sys.argv[1], int(sys.argv[2]))
client.subscribe("sensors/#")
signal.signal(signal.SIGTERM, lambda *_: client.disconnect())
client.loop_forever()
print(received)
