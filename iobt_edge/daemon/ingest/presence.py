"""Which of one preset's devices and bridges are offline, and which devices each bridge serves."""

from collections.abc import Collection

MAX_WILLS = 16_384
MAX_BRIDGES = 8  # remembered for one device


class PresenceTable:
    def __init__(self) -> None:
        self._offline: dict[str, None] = {}  # the names last reported offline, oldest first
        self._bridges: dict[str, tuple[str, ...]] = {}  # by sensor, oldest first
        self._behind: dict[str, set[str]] = {}  # the sensors of each bridge

    def is_offline(self, name: str) -> bool:
        return name in self._offline

    def set_online(self, name: str) -> None:
        self._offline.pop(name, None)

    def set_offline(self, name: str) -> None:
        self._offline.pop(name, None)
        self._offline[name] = None
        if len(self._offline) > MAX_WILLS:
            del self._offline[next(iter(self._offline))]

    def behind(self, bridge: str) -> Collection[str]:
        return self._behind.get(bridge, ())

    def bridges(self, sensor: str, adding: str | None = None) -> tuple[str, ...]:
        """A sensor's bridges, as they would be with one more."""
        known = self._bridges.get(sensor, ())
        return known if adding is None or adding in known else (*known, adding)[-MAX_BRIDGES:]

    def set_bridges(self, sensor: str, bridges: tuple[str, ...]) -> None:
        if bridges == self._bridges.get(sensor, ()):
            return
        for bridge in self._bridges.pop(sensor, ()):
            self._behind[bridge].remove(sensor)
            if not self._behind[bridge]:
                del self._behind[bridge]
        for bridge in bridges:
            self._behind.setdefault(bridge, set()).add(sensor)
            self._bridges[sensor] = bridges

    def remove_bridge(self, bridge: str) -> list[str]:
        """Returns the sensors that had no other."""
        sensors = list(self.behind(bridge))
        for sensor in sensors:
            self.set_bridges(sensor, tuple(b for b in self._bridges[sensor] if b != bridge))
        return [sensor for sensor in sensors if sensor not in self._bridges]
