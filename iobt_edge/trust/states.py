"""Every way in which a sensor's state can change."""

from enum import IntEnum

from iobt_edge.kernels import hearings
from iobt_edge.protocol import State


class Finding(IntEnum):
    """What the checks make of a sensor now."""

    SILENT = hearings.SILENT  # for well past its usual interval
    UNPROVEN = hearings.UNPROVEN  # nothing is amiss, but it has readings still to serve
    SOUND = hearings.SOUND
    DOUBTFUL = hearings.DOUBTFUL
    FAULTY = hearings.FAULTY


_PROBATION, _TRUSTED, _SUSPECT = State.PROBATION, State.TRUSTED, State.SUSPECT
_QUARANTINED, _ABSENT, _OFF = State.QUARANTINED, State.ABSENT, State.OFF

# fmt: off
_TABLE = {
    #               SILENT   UNPROVEN    SOUND       DOUBTFUL      FAULTY
    _PROBATION:    (_ABSENT, _PROBATION, _TRUSTED,   _SUSPECT,     _QUARANTINED),
    _TRUSTED:      (_ABSENT, _PROBATION, _TRUSTED,   _SUSPECT,     _QUARANTINED),
    _SUSPECT:      (_ABSENT, _PROBATION, _TRUSTED,   _SUSPECT,     _QUARANTINED),
    _QUARANTINED:  (_ABSENT, _PROBATION, _PROBATION, _QUARANTINED, _QUARANTINED),
    _ABSENT:       (_ABSENT, _PROBATION, _TRUSTED,   _SUSPECT,     _QUARANTINED),
    _OFF:          (_OFF,    _OFF,       _OFF,       _OFF,         _OFF),
}
# fmt: on

FINDING_OF = dict(zip(_TABLE[_TRUSTED], Finding, strict=True))  # that keeps a sensor in each state
TRUST = {_TRUSTED: 1.0, _PROBATION: 0.5, _SUSPECT: 0.25, _QUARANTINED: 0.0, _ABSENT: 0.0, _OFF: 0.0}
DISTRUSTED = frozenset({_QUARANTINED, _ABSENT})
SERVING = frozenset({_TRUSTED, _SUSPECT})  # a suspect still votes, but does not teach


def trust_of(state: State, lapses: int) -> float:
    return TRUST[state] * 0.9 ** max(lapses - 1, 0)


def next_state(state: State, finding: Finding) -> State:
    return _TABLE[state][list(Finding).index(finding)]
