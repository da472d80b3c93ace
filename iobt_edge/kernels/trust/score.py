"""From gaps to a score for each sensor, where 1 convicts.

Two things can convict. *Evidence* builds slowly from the excess of all a sensor's channels, and
finds drift and replay. *Glare* builds fast from one channel that is far off. Both count only the
excess that the sensor's peers do not share: when most are surprised, the world has changed.
"""

import numpy as np

from iobt_edge.kernels import Indices, Readings, inlined_kernel, inner_kernel
from iobt_edge.kernels.court import DRAFT, IN_FORCE, PENDING, Court
from iobt_edge.kernels.simd import LANES, above, sum_of
from iobt_edge.kernels.trust.neighbours import WHOLE, measure
from iobt_edge.kernels.trust.residuals import channel_excess, examine

# The bars were set together, on real recordings and simulated sites, for few false alarms.
MAJORITY, SHARED = 0.6, 1.25  # this quantile of its peers' excess is excused, times this
REMOTE, REMOTE_SLACK = 2.0, 0.4  # and so is this much for a situation that the reference lacks
AT_EASE = 0.5  # the mood below which a peer can show what the situation is
MAX_EXCESS, WINDOW = 2.2, 32  # what one hearing can add, and over how many it is averaged
MIN_BAR, RESTLESS_BAR = 0.38, 1.1  # the bar rises with how restless the site has been
CHANNEL_BAR, RESTLESS_CHANNEL_BAR = 2.0, 10.0  # for the evidence of one channel alone
CALM_SITE = 0.1  # the restlessness that noise alone gives
TAUGHT_BAR, TAUGHT_GLARE_BAR = 15.0, 8.0  # where news is common, a labelled oddity is news
LONE_NEWS = 0.5  # of that, if no other sensor is uneasy: news seldom shows in only one
GLARING_GAP, GLARING_EXCESS, GLARE_WINDOW = 0.0, 2.0, 12  # a gap of 0 is one deviation
MIN_GLARE_BAR, GLARE_BAR = 0.6, 2.0
YOUTH = 30  # hearings; bars start at twice their height, while norms rest on little
SETTLED, JUDGED = 8, 32  # hearings before there are norms, and before they can convict
RECENCY = 2.5  # a norm rests mostly on the last part in this many of the sensor's hearings
REFORM = 32  # hearings between generations of norms, or a 24th of all if that is more


@inlined_kernel
def _shared_excess(court: Court, sensor: int) -> float:
    """A quantile of the witnesses' excess, in which closer ties weigh more."""
    values, weights, size = court.sums[:LANES], court.sums[LANES:], 0
    for place, peer in enumerate(court.survey.peers[sensor]):
        other = court.cases[peer]
        values[size], weights[size] = other["surprise"], court.survey.says[sensor, place]
        size += (peer >= 0) & other["speaks"]
    everyone = (np.uint64(1) << np.uint64(size)) - np.uint64(1)
    majority, quantile = MAJORITY * sum_of(weights, everyone), np.float32(np.inf)
    for value in values[:size]:
        enough = sum_of(weights, everyone & ~above(values, 0, value)) >= majority
        quantile = value if enough & (value < quantile) else quantile
    return float(quantile)


@inlined_kernel
def _remoteness(court: Court, sensor: int) -> float:
    """How far even the nearest frame is from what the sensor's closest sound peers read now."""
    total = weights = 0.0
    for place, peer in enumerate(court.survey.peers[sensor]):
        other = court.cases[peer]
        if peer >= 0 and other["speaks"] and other["mood"] < AT_EASE:
            weight = np.float64(court.survey.ties[sensor, place]) ** 4
            total += weight * court.distances[peer, court.cases[sensor]["nearest"]]
            weights += weight
    usual = court.sensor_norms[IN_FORCE, sensor]["remoteness"]
    return float(np.log(0.1 + total / weights / WHOLE) if weights > 0 else usual)


@inlined_kernel
def _weigh_channels(
    court: Court, columns: Indices, sensor: int, excused: float, bar: float, rate: float
) -> float:
    """Update each channel's habits and draft norms. Returns the worst glare, over its bar."""
    case, worst_glare = court.cases[sensor], 0.0
    case["glare"] = case["worst_evidence"] = 0
    for column in columns:
        habit, norm = court.habits[column], court.channel_norms[IN_FORCE, column]
        if np.isnan(habit["gap"]):
            continue
        excess = channel_excess(habit, norm, case["lost"], court.survey.adrift[column]) - excused
        excess *= case["hearings"] > SETTLED
        far_off = excess > GLARING_EXCESS and habit["gap"] > GLARING_GAP
        habit["glare"] += (far_off - habit["glare"]) / GLARE_WINDOW
        habit["excess"] += (excess - habit["excess"]) / GLARE_WINDOW
        habit["evidence"] += (min(excess, MAX_EXCESS) - habit["evidence"]) / WINDOW
        case["worst_evidence"] = max(case["worst_evidence"], habit["evidence"])
        habit["roughness"] += (habit["step"] - norm["step"] - habit["roughness"]) / GLARE_WINDOW
        if excess > 1 and not np.isnan(habit["nearest"]):
            habit["seen"], habit["expected"] = habit["last"], habit["nearest"]
            habit["lean"] += ((1 if habit["last"] > habit["nearest"] else -1) - habit["lean"]) / 6
        worst_glare = max(worst_glare, habit["glare"] / (bar + GLARE_BAR * np.sqrt(norm["glare"])))
        case["glare"] = max(case["glare"], habit["glare"])

        draft = court.channel_norms[DRAFT, column]
        draft["gap"] += rate * (habit["gap"] - draft["gap"])
        draft["blind_gap"] += rate * (habit["blind_gap"] - draft["blind_gap"])
        draft["step"] += rate * (habit["step"] - draft["step"])
        draft["glare"] += rate * (habit["glare"] ** 2 - draft["glare"])
    return worst_glare


@inlined_kernel
def _weigh(court: Court, sensor: int, site_unrest: float, leniency: float, horizon: int) -> None:
    """Add one hearing to a sensor's score and, unless it is shunned, to its norms."""
    survey, case, norm = court.survey, court.cases[sensor], court.sensor_norms[IN_FORCE, sensor]
    columns = survey.columns[survey.starts[sensor] : survey.starts[sensor + 1]]
    case["hearings"] += not case["shunned"]
    age = min(max(case["hearings"], 1), horizon)
    rate = 0.0 if case["shunned"] else min(RECENCY / age, 1.0)
    caution = 1 + YOUTH / (age + YOUTH)

    remoteness = _remoteness(court, sensor)
    remote = REMOTE * (remoteness - norm["remoteness"]) - REMOTE_SLACK
    excused = max(SHARED * _shared_excess(court, sensor), remote, 0.0)
    news = max(np.sqrt(site_unrest) - CALM_SITE, 0.0)
    bar = MIN_GLARE_BAR + (1 + leniency * TAUGHT_GLARE_BAR) * news
    glare = _weigh_channels(court, columns, sensor, excused, bar, rate) / np.sqrt(caution)

    restlessness = np.sqrt(0.7 * norm["unrest"] + 0.3 * site_unrest)
    news = max(restlessness - CALM_SITE, 0.0)
    bar = caution * (MIN_BAR + RESTLESS_BAR * restlessness + leniency * TAUGHT_BAR * news)
    if age > SETTLED:
        case["mood"] += (min(case["surprise"], MAX_EXCESS) - case["mood"]) / WINDOW
        step = (min(case["excess"] - excused, MAX_EXCESS) - case["evidence"]) / WINDOW
        case["evidence"] = min(case["evidence"] + step, 1.6 * bar)  # so that it can fall in time
    one_channel = case["worst_evidence"] / (CHANNEL_BAR * bar + RESTLESS_CHANNEL_BAR * news)
    case["score"] = max(case["evidence"] / bar, one_channel, glare) * (age > JUDGED)

    draft = court.sensor_norms[DRAFT, sensor]
    unrest = max(case["mood"], -0.3 * case["mood"]) ** 2  # gaps that shrink say less
    draft["unrest"] += rate * (unrest - draft["unrest"])
    draft["remoteness"] += rate * (remoteness - draft["remoteness"])
    if case["hearings"] >= case["next_reform"]:
        case["next_reform"] = case["hearings"] + max(min(age // 4, max(REFORM, age // 24)), 1)
        for newer in range(PENDING, DRAFT + 1):
            court.sensor_norms[newer - 1, sensor] = court.sensor_norms[newer, sensor]
            for column in columns:
                court.channel_norms[newer - 1, column] = court.channel_norms[newer, column]


@inner_kernel
def hear(
    court: Court,
    frames: int,
    row: Readings,
    hour: float,
    labels: Readings,
    classes: Indices,
    taught: bool,
    horizon: int,
) -> None:
    """Judge each sensor that has been heard from, on one frame with any `labels` that it has.

    Only the first `frames` of the reference are looked at.
    """
    unrest, elders, uneasy = 0.0, 0, 0
    for sensor, case in enumerate(court.cases):
        sums, distances = (
            court.sums[: frames * court.survey.consulted[sensor]],
            court.distances[sensor],
        )
        case["present"] = measure(court.reference, court.survey, sensor, row, sums, distances)
        case["speaks"] = case["witness"] and case["present"] and not case["still"]
        if case["witness"] and case["hearings"] > JUDGED:
            unrest, elders = unrest + court.sensor_norms[IN_FORCE, sensor]["unrest"], elders + 1
            uneasy += case["mood"] > AT_EASE
    for sensor, case in enumerate(court.cases):
        case["judged"] = False
        if case["heard"] and case["present"]:
            examine(court, frames, sensor, row, hour, labels, classes)
    for sensor, case in enumerate(court.cases):
        if case["judged"]:
            alone = uneasy <= (case["witness"] and case["mood"] > AT_EASE)
            leniency = taught * (LONE_NEWS if alone else 1.0)
            _weigh(court, sensor, unrest / max(elders, 1), leniency, horizon)
