"""What a user would write instead: paho, json, and a trained River forest predicting at 10 Hz.

It keeps each sensor's latest map and names features only once a frame, which is the cheap way.
On SIGTERM it prints how many readings there were.
"""

import json
import pickle
import signal
import sys
import threading
import time
from pathlib import Path

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

PERIOD = 0.1

forest = pickle.loads(Path(sys.argv[3]).read_bytes())
latest, received, done = {}, 0, threading.Event()


def keep(_client, _data, message):
    global received
    received += 1
    latest[message.topic.removeprefix("sensors/")] = json.loads(message.payload)


client = Client(CallbackAPIVersion.VERSION2)
client.on_message = keep
client.on_subscribe = lambda *_: print("ready", flush=True)
client.connect(sys.argv[1], int(sys.argv[2]))
client.subscribe("sensors/#")
signal.signal(signal.SIGTERM, lambda *_: done.set())
client.loop_start()
while not done.is_set():
    time.sleep(PERIOD - time.monotonic() % PERIOD)
    frame = {
        f"{sensor}.{channel}": value
        for sensor, readings in list(latest.items())
        for channel, value in readings.items()
    }
    client.publish("prediction", json.dumps({"prediction": forest.predict_one(frame)}), qos=1)
print(received)
