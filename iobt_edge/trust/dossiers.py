"""Each sensor's standing, written out by name and taken up again."""

from iobt_edge.events import SensorChange
from iobt_edge.features.registry import FeatureRegistry
from iobt_edge.journal import SensorRecord
from iobt_edge.kernels import Mask
from iobt_edge.trust.monitor import TrustMonitor
from iobt_edge.trust.state import Charge, Record
from iobt_edge.trust.states import SERVING, trust_of


def write_dossiers(
    registry: FeatureRegistry, roster: TrustMonitor, established: Mask, offset: float
) -> list[SensorRecord]:
    """Of the sensors that were ever trusted or accused. `offset` is added to each time."""
    docket, dossiers = roster.docket, []
    for entry in registry.entries.values():
        record, charge = docket.records[entry.number], docket.charges.get(entry.number)
        if not (said := record.announced) or not (record.restored or charge or record.decision):
            continue
        dossiers.append(
            SensorRecord(
                said.sensor,
                list(entry.columns),
                said.state,
                said.reason,
                said.time + offset,
                entry.mode.max_silence,
                bool(established[list(entry.columns.values())].any()),
                record.lapses,
                record.decision,
                record.remark,
                charge.reason if charge else None,
                charge.onset if charge else 0,
                charge.onset_time + offset if charge else 0.0,
                bool(charge and charge.by_peers),
                int(docket.standings["required"][entry.number]),
            )
        )
    return dossiers


def take_up(
    dossier: SensorRecord, sensor: int, roster: TrustMonitor, seq: int, offset: float
) -> None:
    """Give a sensor the standing that it had. `offset` is added to each time."""
    docket, peers = roster.docket, roster.peers
    standing, onset = docket.standings[sensor], None
    standing["onset"], standing["onset_time"] = seq, dossier.since + offset
    if dossier.state in SERVING or dossier.decision:
        standing["probation"] = 0
    if dossier.charge is not None:
        onset, proven = dossier.onset_time + offset, bool(dossier.recovery or dossier.decision)
        appeal = peers.new_appeal(sensor, dossier.onset, None) if dossier.by_peers else None
        charge = dossier.charge, dossier.onset, onset, peers.columns(sensor), appeal
        docket.accuse(sensor, Charge(*charge, dossier.by_peers, proven))
        standing["required"] = standing["required_if_grave"] = dossier.recovery
    peers.court.cases["shunned"][sensor] = False  # the next hearing shuns it afresh, if need be
    trust = trust_of(dossier.state, dossier.lapses)
    said = SensorChange(
        dossier.since + offset, dossier.name, dossier.state, trust, dossier.reason, onset
    )
    docket.records[sensor] = Record(
        dossier.state, dossier.remark, dossier.lapses, max(seq, 1), dossier.decision, said
    )
    docket.settle(sensor)
