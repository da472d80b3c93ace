"""Where the daemon listens and speaks."""

from iobt_edge.protocol import Refusal, topic_level

ROOT = "iobt"


class Topics:
    """One node's topics."""

    def __init__(self, node: str, sensor_root: str) -> None:
        if sensor_root == ROOT:
            raise Refusal("bad_config", f"sensor_root cannot be {ROOT}: the daemon publishes there")
        self._root = root = f"{ROOT}/{node}"
        self.session = f"iobt-edge-{node}"  # the client id
        self.own_prefix = f"{root}/"
        self.label_prefix = f"{root}/label/"
        self.status = f"{root}/status"
        self.health = f"{root}/health"
        self.refusal = f"{root}/refusal"
        self.echo = f"{root}/echo"
        self.state_filters = [f"{root}/sensor/+", f"{root}/selection/+"]

    def prediction(self, task: str) -> str:
        return f"{self._root}/prediction/{task}"

    def selection(self, task: str) -> str:
        return f"{self._root}/selection/{task}"

    def sensor(self, sensor: str) -> str:
        return f"{self._root}/sensor/{topic_level(sensor)}"

    def holds_state(self, topic: str) -> bool:
        return f"{topic.rpartition('/')[0]}/+" in self.state_filters
