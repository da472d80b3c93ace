"""The arrays in which a block of frames is made."""

from collections.abc import Callable

import numpy as np

from iobt_edge.features.frames import Frames
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.kernels.trust.channel_checks import CHANNEL_FAULT

Step = Callable[[], object]  # a kernel that is bound to its state, and to a block


class FrameBlock:
    """Each step from readings to frames fills in some of the arrays, for the steps after it.

    A block is used again while it has the right size and the registry is unchanged. So a step binds
    its kernel to it once, and whatever keeps a frame for longer must copy it.
    """

    def __init__(self, size: int, registry: FeatureRegistry) -> None:
        self.size, self.revision = size, registry.revision
        columns, sensors = len(registry.features), len(registry.sensors)
        by_column, by_sensor = (size, columns), (size, sensors)

        # What arrived for each frame, from `FrameBuilder`.
        self.times = np.empty(size)
        self.readings = np.empty(by_column, np.float32)  # NaN where none arrived
        self.reading_versions = np.empty(size, np.int64)
        self.outage = np.empty(size, np.bool_)  # we were not listening
        self.listened = np.empty(size)  # the count of frames in which we were, with this one
        self.teaching = np.empty(size, np.bool_)  # labels are arriving
        # Only a live engine has these notices, so with any there is just one frame.
        self.renewed = np.zeros(sensors, np.bool_)  # it showed life without sending a reading
        self.lost = np.zeros(sensors, np.bool_)  # it was reported offline
        self.voided = np.zeros(columns, np.bool_)  # it was reported to have no reading
        self.retained = np.full(columns, np.nan, np.float32)  # a value of unknown age

        # What is known before any question of trust, from `HoldLast`.
        self.values = np.full(by_column, np.nan, np.float32)  # fresh or held
        self.fresh = np.zeros(by_column, np.bool_)
        self.reported = np.empty(by_sensor, np.bool_)  # it has a fresh reading
        self.alive = np.empty(by_sensor, np.bool_)

        # From `ChannelChecks`. A reading that fails is NaN in the frames to learn. Those to predict
        # have the last good one in its place, and are later given their derived features.
        self.seqs = np.empty(size, np.int64)
        stamps = self.seqs, self.reading_versions, self.times
        self.to_learn = Frames(*stamps, self.values)
        self.to_predict = Frames(*stamps, np.empty(by_column, np.float32))
        self.faults = np.zeros(by_sensor, CHANNEL_FAULT)
