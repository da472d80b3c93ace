"""Each member's weight in the vote, from its errors on frames that it was not fitted to."""

from collections.abc import Sequence

import numpy as np

from iobt_edge.ensemble.validation import ScoredMember, hits_of
from iobt_edge.kernels import Mask, Reals
from iobt_edge.memory.reservoir import Memory

MIN_SKILL = 0.05  # so that members with none can still answer when they are all there is
# Added to each error rate, so that chance cannot make one look many times another: the first, plus
# the second over the root of the number of frames.
ERROR_FLOOR, CHANCE_ERROR = 0.02, 2
MEMBER_POWER, KIND_POWER = 2, 4  # of the ratio between squared errors
MIN_WEIGHT = 1e-3  # of the greatest
# A member cannot see a class if it recalls under this share of what the best one does. That takes
# so many frames of the class, and so good a best one.
BLIND_SHARE, MIN_FRAMES, MIN_RECALL = 0.25, 8, 0.5


def weights_of(members: Sequence[ScoredMember], memory: Memory) -> Reals:
    if not members:
        return np.empty(0)
    if not memory.classification:
        return _number_weights(members, memory)
    skills = np.array([max(member.skill, MIN_SKILL) for member in members])
    errors = 1 - skills + ERROR_FLOOR + CHANCE_ERROR / np.sqrt(memory.extent)
    return np.asarray(skills * errors.min() / errors)


def blind_spots(members: Sequence[ScoredMember], memory: Memory) -> Mask:
    """By member and class, whether its features do not show that class, though another's do."""
    right, tested = np.array([hits_of(m.held_out, memory) for m in members]).swapaxes(0, 1)
    recalls, enough = right / np.maximum(tested, 1), tested >= MIN_FRAMES
    best = (recalls * enough).max(axis=0)
    return np.asarray((recalls < BLIND_SHARE * best) & (best > MIN_RECALL) & enough)


def _number_weights(members: Sequence[ScoredMember], memory: Memory) -> Reals:
    """Members are weighed within their kind, and then each kind by the error of its joint vote.

    Trees gain far more from averaging than linear members do, so one tree's error would mislead.
    The latest frames count three times as much as the oldest, since the future follows them.
    """
    slots = memory.slots()
    errors = np.array([member.held_out[slots] for member in members], float) - memory.targets[slots]
    known, errors = ~np.isnan(errors), np.nan_to_num(errors)
    recency = np.linspace(1, 3, len(slots))

    def relative(squares: Reals, counts: Reals, power: int) -> Reals:
        """One that was never tested counts as the worst."""
        means = (squares @ recency / (counts @ recency).clip(min=1)).clip(min=1e-300)
        means[~counts.any(axis=1)] = means.max()
        return np.asarray(((means.min() / means) ** power).clip(min=MIN_WEIGHT))

    linear = np.array([member.model.is_linear for member in members])
    kinds = np.array([kind for kind in (linear, ~linear) if kind.any()])
    shares = kinds * relative(errors**2, 1.0 * known, MEMBER_POWER)
    shares /= shares.sum(axis=1, keepdims=True)
    voting = shares @ known
    joint = np.divide(shares @ errors, voting, np.zeros_like(voting), where=voting > 0)
    return np.asarray(relative(joint**2, 1.0 * (voting > 0), KIND_POWER) @ shares)
