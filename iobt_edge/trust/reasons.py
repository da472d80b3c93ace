"""What is wrong with a sensor, in words that a technician can act on."""

from typing import Any

from iobt_edge.kernels.trust.channel_checks import STUCK
from iobt_edge.settings import Range

LEANING = 0.75  # from 0, as often high as low, to 1
ROUGH = 1.0  # log of its steps between readings, over the usual


def describe_flaw(flaw: Any, channel: str, bounds: Range) -> str:
    if flaw["kind"] == STUCK:
        return (
            f"{channel} is stuck at {flaw['reading']:.6g}; expected it to change "
            f"within about {max(flaw['longest'] + 1, 2)} readings"
        )
    return (
        f"{channel} is out of range at {flaw['reading']:.6g}; "
        f"expected {bounds[0]:g} to {bounds[1]:g}"
    )


def describe_disagreement(habit: Any, channel: str) -> str:
    if abs(habit["lean"]) > LEANING:
        fault = f"reads {'high' if habit['lean'] > 0 else 'low'} (offset, gain or drift)"
    elif habit["roughness"] > ROUGH:
        fault = "is noisy"
    else:
        fault = "does not follow the other sensors (replayed, forged, wrong gain, or moved)"
    return (
        f"{channel} {fault}: saw {habit['seen']:.6g}, "
        f"expected about {habit['expected']:.6g} from the other sensors"
    )


def describe_span(seconds: float) -> str:
    for unit, length in ("days", 86_400), ("h", 3600), ("min", 60):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.3g} s"
