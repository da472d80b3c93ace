"""Notes when each message on a topic comes, with nothing else to do. On SIGTERM it prints them."""

import json
import signal
import sys
import time

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

heard = []
client = Client(CallbackAPIVersion.VERSION2)
client.on_message = lambda _client, _data, message: heard.append((time.time(), message.payload))
client.on_subscribe = lambda *_: print("ready", flush=True)
client.connect(sys.argv[1], int(sys.argv[2]))
client.subscribe(sys.argv[3])
signal.signal(signal.SIGTERM, lambda *_: client.disconnect())
client.loop_forever()
json.dump([(came, json.loads(payload)) for came, payload in heard], sys.stdout)
