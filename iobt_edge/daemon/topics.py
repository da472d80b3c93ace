"""The MQTT topics of a node."""

from collections.abc import Iterable

from iobt_edge.protocol import Refusal, topic_level

ROOT = "iobt"
STATE_LEVELS = ("sensor", "selection", "alarm", "labelling")  # have retained topics below them
RELEASE_BUTTON = "release-button"  # a request that needs no nonce, which Home Assistant cannot get
STATUS_INTERVAL = 5.0  # seconds between messages on `status`


class Topics:
    def __init__(self, node: str, sensor_root: str) -> None:
        if sensor_root == ROOT:
            raise Refusal("bad_config", f"sensor_root cannot be {ROOT}: the daemon publishes there")
        root = f"{ROOT}/{node}"
        self.node = node
        self.client_id = f"iobt-edge-{node}"
        self.node_prefix = f"{root}/"
        self.label_prefix = f"{root}/label/"
        self.request_prefix = f"{root}/request/"
        self.status = f"{root}/status"
        self.site = f"{root}/site"
        self.health = f"{root}/health"
        self.refusal = f"{root}/refusal"
        self.echo = f"{root}/echo"
        self._state_prefixes = tuple(f"{root}/{level}/" for level in STATE_LEVELS)
        self.state_filters = [f"{prefix}#" for prefix in self._state_prefixes]  # names may hold /
        self.undelivered = (
            f"the broker does not deliver {self.echo}: "
            f"its ACL must let the daemon read and write {root}/#"
        )

    def subscriptions(self, readings: Iterable[str], contexts: Iterable[str]) -> dict[str, int]:
        """Each filter's QoS. Readings use 0, so that in an outage the broker queues only labels."""
        ours = [f"{self.label_prefix}#", f"{self.request_prefix}#", self.echo]
        return dict.fromkeys(readings, 0) | dict.fromkeys([*ours, *contexts], 1)

    def prediction(self, task: str) -> str:
        return f"{self.node_prefix}prediction/{task}"

    def change(self, task: str) -> str:
        return f"{self.node_prefix}change/{task}"

    def selection(self, task: str) -> str:
        return f"{self.node_prefix}selection/{task}"

    def labelling(self, task: str) -> str:
        return f"{self.node_prefix}labelling/{task}"

    def alarm(self, name: str) -> str:
        return f"{self.node_prefix}alarm/{name}"

    def response(self, command: str) -> str:
        return f"{self.node_prefix}response/{topic_level(command)}"

    def sensor(self, sensor: str) -> str:
        return f"{self.node_prefix}sensor/{topic_level(sensor)}"

    def holds_state(self, topic: str) -> bool:
        return topic.startswith(self._state_prefixes)
