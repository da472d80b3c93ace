"""The period of a recording whose rows are frames."""

import numpy as np

from iobt_edge.formats.recording.reader import Recording
from iobt_edge.replay.windows import windows
from iobt_edge.settings import Settings

MIN_PERIOD, MAX_PERIOD = 0.001, 604_800  # seconds: the range that the settings allow


def with_usual_period(settings: Settings, recording: Recording) -> Settings:
    """If each row is a frame and no period was given, it is the opening rows' median step.

    The period decides which features from time there are, and how many frames a `hold` lasts.
    """
    given = "period" in settings.model_fields_set
    if given or not recording.has_times or windows(settings, recording.features):
        return settings
    for block in recording.blocks():
        if len(steps := np.diff(np.unique(block.times))):
            step = float(f"{np.median(steps):.3g}")
            return settings.model_copy(update={"period": min(max(step, MIN_PERIOD), MAX_PERIOD)})
    return settings
