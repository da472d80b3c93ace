"""Records when each message on a topic arrives, and prints the times on SIGTERM."""

import json
import signal
import sys
import time

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

received = []
client = Client(CallbackAPIVersion.VERSION2)
client.on_message = lambda _client, _data, message: received.append((time.time(), message.payload))
client.on_subscribe = lambda *_: print("ready", flush=True)
client.connect(sys.argv[1], int(sys.argv[2]))
client.subscribe(sys.argv[3])
signal.signal(signal.SIGTERM, lambda *_: client.disconnect())
client.loop_forever()
json.dump([(arrival, json.loads(payload)) for arrival, payload in received], sys.stdout)
