"""Where the daemon listens and speaks."""

from collections.abc import Iterable

from iobt_edge.protocol import Refusal, topic_level

ROOT = "iobt"


class Topics:
    """One node's topics."""

    def __init__(self, node: str, sensor_root: str) -> None:
        if sensor_root == ROOT:
            raise Refusal("bad_config", f"sensor_root cannot be {ROOT}: the daemon publishes there")
        self._root = root = f"{ROOT}/{node}"
        self.node = node
        self.session = f"iobt-edge-{node}"  # the client id
        self.own_prefix = f"{root}/"
        self.label_prefix = f"{root}/label/"
        self.request_prefix = f"{root}/request/"
        self.status = f"{root}/status"
        self.health = f"{root}/health"
        self.refusal = f"{root}/refusal"
        self.echo = f"{root}/echo"
        self.state_filters = [f"{root}/sensor/+", f"{root}/selection/+"]
        self.undelivered = (
            f"the broker does not deliver {self.echo}: "
            f"its ACL must let the daemon read and write {root}/#"
        )

    def subscriptions(self, readings: Iterable[str], contexts: Iterable[str]) -> dict[str, int]:
        """Each filter's QoS. At 0 the broker keeps no readings, which would crowd out labels."""
        ours = [f"{self.label_prefix}#", f"{self.request_prefix}#", self.echo]
        return dict.fromkeys(readings, 0) | dict.fromkeys([*ours, *contexts], 1)

    def prediction(self, task: str) -> str:
        return f"{self._root}/prediction/{task}"

    def selection(self, task: str) -> str:
        return f"{self._root}/selection/{task}"

    def sensor(self, sensor: str) -> str:
        return f"{self._root}/sensor/{topic_level(sensor)}"

    def holds_state(self, topic: str) -> bool:
        return f"{topic.rpartition('/')[0]}/+" in self.state_filters
