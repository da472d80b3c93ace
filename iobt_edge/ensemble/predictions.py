"""From votes to the events that report them."""

import math
from collections.abc import Sequence

from iobt_edge.ensemble.ensemble import Votes
from iobt_edge.events import Prediction
from iobt_edge.sensing.frames import Frames

UNFAMILIAR = 0.5


def predictions(
    task: str,
    frames: Frames,
    votes: Votes,
    classes: Sequence[str],
    distrusted: tuple[str, ...],
    doubt: str | None,
    silence: str,
) -> list[Prediction]:
    """`silence` is the reason to give where no member could vote, and `doubt` elsewhere."""
    made = []
    for time, seq, outcome, confidence, margin, familiarity, members in zip(
        frames.times.tolist(), frames.seqs.tolist(), *(part.tolist() for part in votes), strict=True
    ):
        interval, reason = None, doubt
        if math.isnan(outcome):
            outcome, confidence, reason = None, 0.0, silence
        else:
            if familiarity < UNFAMILIAR:
                reason = "the readings are unlike anything taught"
            if classes:
                outcome = classes[int(outcome)]
            else:
                interval = outcome - margin, outcome + margin
        made.append(
            Prediction(time, seq, task, outcome, confidence, interval, members, distrusted, reason)
        )
    return made
