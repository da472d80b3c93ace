import pytest

from iobt_edge.audit.periods import MAX_LISTED, SensorLog, SiteLog
from iobt_edge.events import SensorChange, SiteChange
from iobt_edge.protocol import FaultKind, State

LATE = 5  # seconds from a sensor's last reading until its absence is noticed


def logged(*changes, end=10_000, confirmed=True):
    """A change is a time and a state, and for a fault also its kind and its onset."""
    log = SensorLog()
    for time, state, *fault in changes:
        details = (fault[1], "s.x", FaultKind(fault[0]), confirmed) if fault else ()
        log.take(SensorChange(time, "s", State(state), 0, f"at {time}", *details), time - LATE)
    log.finish(end)
    return log


def spans(periods):
    return [(period.start, period.end) for period in periods.listed]


def test_a_fault_runs_from_its_onset_until_the_checks_pass():
    log = logged(
        (20, "quarantined", "wild", 10),
        (30, "probation"),
        (46, "trusted"),
        (90, "quarantined", "wild", 80),
    )
    assert spans(log.faults) == [(10, 30), (80, None)]


def test_consecutive_changes_are_one_fault_named_for_its_longest_symptom():
    log = logged(
        (20, "quarantined", "offset", 12),
        (25, "quarantined", "stuck", 10),
        (500, "quarantined", "mismatch", 499),
        (502, "probation"),
    )
    assert spans(log.faults) == [(10, 502)]
    symptoms = log.faults.listed[0].symptoms
    assert [symptom.kind for symptom in symptoms] == ["stuck", "offset", "mismatch"]


@pytest.mark.parametrize("kind", ["offset", "stuck"])
@pytest.mark.parametrize(("confirmed", "faults"), [(False, []), (True, [(10, 30)])])
def test_a_suspect_is_faulty_only_if_its_fault_is_confirmed(kind, confirmed, faults):
    log = logged((20, "suspect", kind, 10), (30, "trusted"), confirmed=confirmed)
    assert spans(log.faults) == faults


def test_a_fault_that_outlasts_an_absence_is_one_fault_with_its_first_reason():
    fault = "quarantined", "error_code", 10
    log = logged((12, *fault), (30, "absent"), (40, *fault), (50, "probation"))
    assert (spans(log.faults), spans(log.absences)) == ([(10, 50)], [(30 - LATE, 40)])
    assert [symptom.reason for symptom in log.faults.listed[0].symptoms] == ["at 12"]


def test_a_faulty_sensor_that_falls_silent_is_absent_from_then_on():
    log = logged((12, "quarantined", "wild", 10), (30, "absent"))
    assert (spans(log.faults), spans(log.absences)) == ([(10, 25)], [(25, None)])


def test_beyond_the_limit_the_shortest_periods_are_only_counted():
    brief = [
        change
        for time in range(2000, 2000 + 20 * 3 * MAX_LISTED, 20)
        for change in ((time, "absent"), (time + 1, "trusted"))
    ]
    absences = logged((LATE, "absent"), (1000, "trusted"), *brief).absences
    assert (len(absences.listed), len(absences)) == (MAX_LISTED, 3 * MAX_LISTED + 1)
    assert spans(absences)[0] == (0, 1000)
    assert absences.duration(10_000) == 1000 + 3 * MAX_LISTED * (LATE + 1)


def test_an_unfamiliar_period_names_every_sensor_that_showed_it():
    log = SiteLog()
    for time, sensors in (1, "ab"), (2, "bc"), (3, ""), (4, "d"):
        log.take(SiteChange(time, tuple(sensors)))
    assert spans(log) == [(1, 3), (4, None)]
    assert [period.sensors for period in log.listed] == [("a", "b", "c"), ("d",)]
