"""Why all of an ensemble's answers deserve less confidence for now."""

from typing import NamedTuple

from iobt_edge.ensemble.voting import Ensemble
from iobt_edge.features.availability import Availability

# These multiply confidence while a member's sensors are in doubt, or else the site is unfamiliar.
SENSOR_FACTOR, UNFAMILIAR_FACTOR = 0.6, 0.9


class Doubt(NamedTuple):
    factor: float = 1.0
    reason: str | None = None  # every cause, since each lowers the confidence


def doubt_of(ensemble: Ensemble, availability: Availability) -> Doubt:
    used = set(availability.owners[ensemble.columns].tolist())
    unconfirmed, suspect = used & availability.unconfirmed, used & availability.suspect
    causes = [
        unconfirmed and "cut off from the broker, so held values may be out of date",
        suspect and "some members rest on a suspect sensor",
        availability.unfamiliar and "the site is in an unfamiliar state",
        ensemble.doubt,
    ]
    factor = UNFAMILIAR_FACTOR if availability.unfamiliar else 1.0
    reason = "; ".join(cause for cause in causes if isinstance(cause, str))
    return Doubt(SENSOR_FACTOR if unconfirmed or suspect else factor, reason or None)
