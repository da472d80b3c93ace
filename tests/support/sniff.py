"""Sample messages for `sniff`, and a reader for the config that it prints."""

import tomllib

from iobt_edge.settings import Settings

PORCH = {"topic": "zigbee2mqtt/porch", "payload": '{"temperature": 3.5, "linkquality": 90}'}
PLUG = {"topic": "tele/plug/SENSOR", "payload": '{"ENERGY": {"Power": 40}}'}


def config_in(output):
    return Settings.model_validate(tomllib.loads(output[output.index("# A config") :]))
