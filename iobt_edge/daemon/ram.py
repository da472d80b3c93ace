"""Limits the engine's features to those that will fit in RAM.

A new feature takes next to nothing, and grows as history and the tasks' memories fill. So the
limit comes from what a feature will cost in the end, and not from what is resident now.
"""

from iobt_edge.engine import Engine
from iobt_edge.features.registry import MAX_OPTIONAL
from iobt_edge.settings import EngineSettings
from iobt_edge.system_ram import available_bytes, resident_bytes

# Measured bytes that a feature takes at the peak. Tables of 4-byte readings have some slack.
FIXED_BYTES = 8704  # for its name, its past, trust's statistics, and its part in a block of frames
HISTORY_BYTES = 5  # for each frame of history
MEMORY_BYTES = 9  # for each frame of each memory: the reading, its bin, and a refit's work
COPY_BYTES = 4  # for each frame of the longest table, which is copied when it grows

FEATURE_SHARE = 0.75  # of the spare RAM. The rest is for queues, writes and waveform samples
MIN_BUDGET = 16 * 2**20  # bytes for features however short RAM is, so that a small site still runs
FROM_TIME_SHARE = 1 / 3  # the most of what fits that is set aside for features from time


class FeatureLimiter:
    """Make it before the state is restored, and `update` it only afterwards."""

    def __init__(self, settings: EngineSettings, engine: Engine) -> None:
        self.limit = self._max_features = settings.max_features
        self.available = 0  # bytes
        self._engine, self._cost = engine, feature_bytes(settings)
        self._base = resident_bytes()  # the code

    def update(self) -> None:
        """Call it now and then, since other programs' needs and a cgroup's limit may change."""
        self.available = available_bytes()
        budget = max(FEATURE_SHARE * (self.available - self._base), MIN_BUDGET)
        fitting = int(budget / self._cost)
        from_time = min(int(FROM_TIME_SHARE * fitting), MAX_OPTIONAL)
        self.limit = min(fitting - from_time, self._max_features)
        self._engine.limit_features(
            self.limit,
            f"the {self.available >> 20} MB of RAM that the daemon can have hold {self.limit} "
            "features. Add RAM, lower history or memory, or switch sensors off",
            from_time,
        )


def feature_bytes(settings: EngineSettings) -> int:
    """What a feature takes once history, and the memory of every task and context, are full."""
    tasks = settings.tasks.values()
    remembered = sum(task.memory * (1 + len(task.contexts)) for task in tasks)
    longest = max(settings.history, *(task.memory for task in tasks))
    tables = HISTORY_BYTES * settings.history + MEMORY_BYTES * remembered + COPY_BYTES * longest
    return FIXED_BYTES + tables
