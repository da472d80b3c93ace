"""Frame by frame: hold hearings, reach verdicts, and stop when a finding changes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.kernels import Indices, Mask, Readings, Reals, inner_kernel, lean_kernel
from iobt_edge.kernels.court import NEVER, Court
from iobt_edge.kernels.rng import uniform
from iobt_edge.kernels.simd import LANES
from iobt_edge.kernels.trust.neighbours import FAR
from iobt_edge.kernels.trust.reference import Ledger, enrol, hour_of, shun
from iobt_edge.kernels.trust.score import JUDGED, hear

UNHEARD, SILENT, UNPROVEN, SOUND, DOUBTFUL, FAULTY = range(6)

STANDING = np.dtype(  # of one sensor
    [
        ("finding", np.int8),
        ("verdict", np.int8),  # 0, DOUBTFUL or FAULTY
        ("decided", np.bool_),  # by an operator, so that the verdict stands
        ("glare", np.float32),  # the worst since that verdict
        ("probation", np.int64),  # readings still to serve
        ("clean", np.int64),  # hearings passed since it last looked faulty
        ("required", np.int64),  # of those, to be cleared
        ("required_if_grave", np.int64),
        ("onset", np.int64),  # the frame before which nothing was amiss
        ("onset_time", np.float64),
    ],
    align=True,
)

CADENCE = 4  # frames between hearings
CALM, DOUBT = 0.4, 0.8  # scores; 1 convicts
ONSET_MARGIN = 4 * CADENCE  # frames that a fault may have run before the last calm hearing
LAG = 16  # a frame joins the reference once it is this part of the site's age old
TEACHING = 64  # frames after any label in which the site counts as being taught
SEASONED = 14 * 86_400  # seconds of age from which the seasons can show
GRAVE = 0.3  # glare
DISCORD, DISCORD_ENDS = 0.6, 0.3


@inner_kernel
def _reach_verdict(case: Any, standing: Any, labelled: bool, seq: int, time: float) -> None:
    if case["score"] < CALM:
        standing["clean"] += 1
        grave = standing["glare"] >= GRAVE
        required = standing["required_if_grave"] if grave else standing["required"]
        if standing["clean"] >= required:
            standing["verdict"] = 0
        if not standing["verdict"] and case["excess"] < 0.5:
            standing["onset"], standing["onset_time"] = seq - ONSET_MARGIN, time
    elif case["score"] > DOUBT:
        standing["clean"] = 0
        # Two sensors that disagree cannot settle who is wrong, unless a label does.
        if case["judged"] and case["witnesses"] + labelled >= 2:
            standing["verdict"] = max(
                standing["verdict"], FAULTY if case["score"] > 1 else DOUBTFUL
            )


@inner_kernel
def _hold_hearing(
    court: Court,
    ledger: Ledger,
    standings: NDArray[Any],
    seq: int,
    time: float,
    row: Readings,
    owners: Indices,
    horizon: int,
) -> None:
    site = ledger.site[0]
    site["hearings"] += 1
    site["began"] = min(site["began"], time)
    labelled = taught = np.bool_(False)
    for task, testimony in enumerate(ledger.testimony):
        current = testimony["about"] >= seq - CADENCE
        ledger.labels[task] = testimony["target"] if current else np.nan
        labelled |= current
        taught |= testimony["arrived"] >= seq - TEACHING
    frames = 0  # of the reference, which fills from the start
    for slot in range(len(ledger.ripe)):
        court.barred[slot] = 0 if ledger.ripe[slot] <= seq else FAR
        frames += ledger.born[slot] != NEVER
    seasoned = time - site["began"] > SEASONED
    hear(
        court,
        -(-frames // LANES) * LANES,
        row,
        hour_of(time) if seasoned else np.nan,
        ledger.labels,
        ledger.classes,
        bool(taught),
        horizon,
    )

    judged = surprised = 0
    for sensor, case in enumerate(court.cases):
        standing = standings[sensor]
        if case["judged"] and case["witness"] and case["hearings"] > JUDGED:
            judged, surprised = judged + 1, surprised + (case["excess"] > 1)
        if case["heard"] and not standing["decided"]:
            _reach_verdict(case, standing, bool(labelled), seq, time)
        # A mild disagreement may be a season that is new to us. The sensor is kept from the
        # tasks, but the reference goes on learning it, so that it is not shut out for good.
        standing["glare"] = max(standing["glare"], case["glare"]) if standing["verdict"] else 0
        seasonal = seasoned and standing["glare"] < GRAVE
        if standing["verdict"] and not case["shunned"] and not seasonal:
            shun(court, ledger.born, sensor, standing["onset"])
        case["shunned"] &= standing["verdict"] > 0
        case["heard"] = False
    if judged:
        site["surprise"] += ((2 * surprised >= judged > 1) - site["surprise"]) / 16
        site["discord"] = site["surprise"] > (DISCORD_ENDS if site["discord"] else DISCORD)

    age = min(site["hearings"], horizon)
    if uniform(court.dice) * age < len(ledger.born):
        enrol(court, ledger, row, owners, seq, time, CADENCE * max(age // LAG, 4))


@lean_kernel
def sit(
    court: Court,
    ledger: Ledger,
    standings: NDArray[Any],
    seqs: Indices,
    times: Reals,
    values: Readings,
    owners: Indices,
    reported: Mask,
    alive: Mask,
    flaws: NDArray[Any],
    testimony: NDArray[Any],
    horizon: int,
) -> int:
    """Run frames until one changes a finding, and say how many ran. `horizon` is in hearings."""
    for frame, seq in enumerate(seqs):
        news, discord = False, ledger.site[0]["discord"]
        for sensor, case in enumerate(court.cases):
            case["heard"] |= reported[frame, sensor]
            case["still"] = flaws[frame, sensor]["still"]
            news |= case["heard"]
        if news and seq % CADENCE == 0:
            time, row = times[frame], values[frame]
            _hold_hearing(court, ledger, standings, seq, time, row, owners, horizon)
        for task, given in enumerate(testimony[frame]):
            if given["arrived"] != NEVER:
                ledger.testimony[task] = given

        serving, changed = 0, discord != ledger.site[0]["discord"]
        for sensor, standing in enumerate(standings):
            serving += alive[frame, sensor] and standing["verdict"] != FAULTY
        for sensor, standing in enumerate(standings):
            flaw = flaws[frame, sensor]
            if flaw["kind"] and not standing["decided"]:
                if not standing["verdict"]:
                    standing["onset"], standing["onset_time"] = flaw["onset"], flaw["onset_time"]
                if standing["verdict"] != FAULTY:  # the last sensor is only ever suspect
                    standing["verdict"] = FAULTY if serving > 1 else DOUBTFUL
                    serving -= serving > 1
                if not court.cases[sensor]["shunned"]:
                    shun(court, ledger.born, sensor, standing["onset"])
                standing["clean"] = 0
            if reported[frame, sensor] and not standing["verdict"]:
                standing["probation"] = max(standing["probation"] - 1, 0)
            finding = standing["verdict"] or (UNPROVEN if standing["probation"] else SOUND)
            if not alive[frame, sensor]:
                finding = SILENT if standing["finding"] else UNHEARD
            changed |= finding != standing["finding"]
            standing["finding"] = finding
        if changed:
            return frame + 1
    return len(seqs)
