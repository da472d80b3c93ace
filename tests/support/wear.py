"""What a running label costs the disk."""

import re
from pathlib import Path

import numpy as np

from iobt_edge.protocol import Label
from iobt_edge.settings import TaskSettings
from tests.support.gateway import Gateway

CLASSES = ("idle", "running", "jammed")
LABEL_SECONDS = 3600  # the longest that one runs by default


def label_for(folder, seconds, features):
    """Label at 1 Hz on simulated time. Returns the bytes written by the kernel's count and ours."""
    gateway, rng = (
        Gateway(folder, tasks={"default": TaskSettings(members=1, tolerates=0)}),
        np.random.default_rng(0),
    )
    channels, before = [f"c{number}" for number in range(features)], None
    for second in range(seconds):
        level = second // LABEL_SECONDS % len(CLASSES)
        if second % LABEL_SECONDS == 0:
            gateway.teach("default", Label(CLASSES[level], duration=LABEL_SECONDS))
        readings = rng.normal(level, 1, features).tolist()
        gateway.engine.observe("machine", dict(zip(channels, readings, strict=True)))
        gateway.now += 1
        gateway.ahead += 1
        gateway.bus.publish(*gateway.engine.tick(gateway.now))
        before = _written() if before is None else before  # once the kernels are cached
        gateway.save()
    gateway.stop()
    return _written() - before, gateway.writer.health()["written_bytes"]


def _written():
    return int(re.search(r"^write_bytes: (\d+)", Path("/proc/self/io").read_text(), re.M)[1])
