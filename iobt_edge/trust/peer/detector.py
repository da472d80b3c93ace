"""Detects a faulty sensor by its nearest-neighbour residual, given what its peers read."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from iobt_edge.features.registry import FeatureRegistry, Released
from iobt_edge.kernels import Indices, Readings
from iobt_edge.kernels.rng import new_rng_state
from iobt_edge.kernels.trust.frames import SensorFrames
from iobt_edge.kernels.trust.peer.checks import INTERVAL, learn_frame, score_frames
from iobt_edge.kernels.trust.peer.graph import PeerGraph
from iobt_edge.kernels.trust.peer.neighbours import NEIGHBOURS
from iobt_edge.kernels.trust.peer.reference import FREE, SITE_STATS, ReferenceIndex, add_frame
from iobt_edge.kernels.trust.peer.statistics import (
    CHANNEL_BASELINE,
    CHANNEL_STATS,
    GENERATIONS,
    SENSOR_BASELINE,
    SENSOR_STATS,
    PeerState,
)
from iobt_edge.kernels.trust.state import EVIDENCE
from iobt_edge.numeric import standardised
from iobt_edge.settings import EngineSettings
from iobt_edge.trust.detector import Arrays, Detector, Diagnosis
from iobt_edge.trust.label_evidence import NewClassExample, TestedChannel
from iobt_edge.trust.peer.graph import MAX_PEERS, measure_graph, sort_columns

SLOTS = 1024  # frames in the reference
PADDING = 16  # or each column would be a page long, and one frame of all would share a cache set
MAX_AGE_DAYS, MAX_AGE_FRAMES = 90, 2**16  # a site's age counts as at most the longer of these
MIN_GRAPH_INTERVAL = 64  # frames between measurements of the graph; later, a third of the age
CLOSEST_PEERS, CLOSE_CORRELATION = 2, 0.5  # it takes two peers to blame a sensor
BIASED, NOISY = 0.75, 1.0  # a channel's bias and roughness
SUBTLE_RECOVERY = 128  # checks, after a fault that looks normal alone and so may pass by luck
SEVERE_RECOVERY = 8  # or one part in this many of the site's age, if it was also far off
LARGE_SHIFT = 0.6  # outlier rate
MAX_TESTED, UNCORRELATED = 4, 0.25  # channels in a recalibration test; a correlation


class PeerResidualDetector(Detector):
    """Compares each sensor with a reference: an even sample of the site's life, less the latest.

    The reference thus follows whatever is slow for a site of this age, such as the seasons, while
    faster changes stand out against it.
    """

    interval = INTERVAL

    def __init__(self, settings: EngineSettings, registry: FeatureRegistry) -> None:
        super().__init__(settings, registry)
        self._numeric, tasks = np.array(settings.numeric_tasks()), len(settings.tasks)
        age = max(int(MAX_AGE_DAYS * 86_400 / settings.period), MAX_AGE_FRAMES)
        self._max_age, self._next_graph = age // INTERVAL, MIN_GRAPH_INTERVAL
        self._rng = new_rng_state(np.random.default_rng(settings.seed))
        self._index = ReferenceIndex(
            added_at=np.full(SLOTS, FREE),
            usable_from=np.full(SLOTS, -FREE),
            classes=np.zeros(tasks, np.int64),
            site=np.array([(0, np.inf, 0, False)], SITE_STATS),
            labels=np.empty(tasks, np.float32),
            checked=np.zeros(1, np.bool_),
        )
        self._hours = np.zeros(SLOTS, np.float32)
        self._labels = np.full((tasks, SLOTS), np.nan, np.float32)
        self._label_scales = np.where(self._numeric, 1e-30, 0).astype(np.float32)
        self._tables = {
            "reference": registry.by_column(np.full(SLOTS + PADDING, np.nan, np.float32)),
            "channels": registry.by_column(np.zeros((), CHANNEL_STATS)),
            "channel_baselines": registry.by_column(np.zeros(len(GENERATIONS), CHANNEL_BASELINE)),
            "sensors": registry.by_sensor(np.zeros((), SENSOR_STATS)),
            "sensor_baselines": registry.by_sensor(np.zeros(len(GENERATIONS), SENSOR_BASELINE)),
            "peak_outlier_rates": registry.by_sensor(np.float32(0)),
        }
        self._graph_tables = {  # new columns play no part until the graph is next measured
            "scales": registry.by_column(np.float32(0)),
            "counts": registry.by_column(0),
            "compared": registry.by_column(False),
            "slow": registry.by_column(False),
            "peers": registry.by_sensor(np.full(MAX_PEERS, -1)),
            "correlations": registry.by_sensor(np.zeros(MAX_PEERS, np.float32)),
            "weights": registry.by_sensor(np.zeros(MAX_PEERS, np.float32)),
            "is_peer": registry.by_sensor(False),
            "daily": registry.by_sensor(False),
        }
        self._revision = -1
        registry.on_release(self._release)

    def score(self, frames: SensorFrames, states: NDArray[Any]) -> NDArray[Any]:
        self.prepare(seq := int(frames.seqs[0]))
        evidence = np.zeros((min(len(frames.seqs), self._next_graph - seq), len(states)), EVIDENCE)
        state, owners = self._state(), self.registry.owners
        count = score_frames(state, self._index, states, frames, owners, self._max_age, evidence)
        self.disagreement = bool(self._index.site["disagreement"][0])
        return evidence[:count]

    def learn(self, frames: SensorFrames, states: NDArray[Any]) -> None:
        last, owners = len(frames.seqs) - 1, self.registry.owners
        learn_frame(self._state(), self._index, states, frames, last, owners, self._max_age)

    def prepare(self, seq: int) -> None:
        if seq >= self._next_graph:
            self._measure_graph(seq)

    def diagnose(self, sensor: int) -> Diagnosis:
        state, columns = self._state(), self.registry.columns_of(sensor)
        channels = state.channels[columns]
        column = int(columns[np.argmax(channels["excess"] + channels["outlier_rate"])])
        channel, past = state.channels[column], state.reference[column]
        if abs(channel["bias"]) > BIASED:
            fault = f"reads {'high' if channel['bias'] > 0 else 'low'} (offset, gain or drift)"
        elif channel["roughness"] > NOISY:
            fault = "is noisy"
        else:
            fault = "does not follow the other sensors (replayed, forged, wrong gain, or moved)"
        reason = (
            f"{self.registry.features[column]} {fault}: saw {channel['seen']:.6g}, "
            f"expected about {channel['expected']:.6g} from the other sensors"
        )
        within_past = (past <= channel["seen"]).any() and (past >= channel["seen"]).any()
        if within_past and not channel["roughness"] > NOISY:
            return Diagnosis(column, reason, SUBTLE_RECOVERY, self._age() // SEVERE_RECOVERY)
        return Diagnosis(column, reason)

    def reset(self, sensor: int) -> None:
        state = self._state()
        state.sensors[["excluded", "slow_score", "score"]][sensor] = 0
        state.channels[["outlier_rate", "slow_score"]][self.registry.columns_of(sensor)] = 0

    def forget(self, sensor: int) -> None:
        self._tables["sensors"].reset(sensor)
        for name in "reference", "channels", "channel_baselines":
            self._tables[name].reset(self.registry.columns_of(sensor))

    def accept(self, example: NewClassExample) -> None:
        seq, time, row, task, target = example
        self._index.labels[:] = np.nan
        self._index.labels[task] = target
        add_frame(self._state(), self._index, row, self.registry.owners, seq, time, 0)

    def recode(self, task: int, codes: Indices) -> None:
        if not self._numeric[task]:
            labels = self._labels[task]
            known = np.flatnonzero(labels < len(codes))
            recoded, labels[:] = codes[labels[known].astype(np.int64)], np.nan
            labels[known] = np.where(recoded < 0, np.nan, recoded)
            self._index.classes[task] = recoded.max(initial=-1) + 1

    def channels_to_test(self, sensor: int, column: int | None) -> list[TestedChannel]:
        """The given column, or else the few that disagree most."""
        state, owners, columns = self._state(), self.registry.owners, [column]
        if column is None:
            worst, excess = self.registry.columns_of(sensor), state.channels["excess"]
            worst = worst[np.argsort(-excess[worst])][:MAX_TESTED]
            columns = worst[excess[worst] >= min(excess[worst[0]], 1)].tolist()
        others = np.flatnonzero(state.graph.compared & np.isin(owners, state.graph.peers[sensor]))
        theirs, tested = standardised(state.reference[others].T), []
        for each in map(int, np.array(columns)):
            past = standardised(state.reference[each, :, None])[:, 0]
            correlations = np.abs(past @ theirs) / max(np.count_nonzero(past), 1)
            peer = int(others[correlations.argmax()]) if len(others) else len(owners)
            steady = column is None and state.channels["roughness"][each] < NOISY / 2
            uncorrelated = bool(steady and correlations.max(initial=0) < UNCORRELATED)
            tested.append(TestedChannel(each, peer, uncorrelated))
        return tested

    def shifted_slightly(self, sensor: int) -> bool:
        return bool(self._state().peak_outlier_rates[sensor] < LARGE_SHIFT)

    def expected(self) -> Readings:
        state, owners = self._state(), self.registry.owners
        scored = state.sensors["scored"][owners] & (owners >= 0)
        return np.where(scored, state.channels["nearest"], np.float32(np.nan))

    def arrays(self) -> Arrays:
        state = self._state()
        return {
            "features/reference": state.reference,
            "features/channels": state.channels,
            "features/baselines": state.channel_baselines,
            "sensors/stats": state.sensors,
            "sensors/baselines": state.sensor_baselines,
            "tasks/labels": self._labels,
            "site/hours": self._hours,
            "site/added_at": self._index.added_at,
            "site/usable_from": self._index.usable_from,
            "site/stats": self._index.site,
        }

    def shift_clock(self, arrays: Arrays, offset: float) -> None:
        arrays["site/stats"]["began"] += offset
        arrays["site/hours"][:] = (arrays["site/hours"] + offset / 3600 % 24) % 24

    def resume(self, seq: int) -> None:
        self._state().sensors["excluded"] = False  # the next check excludes afresh, if need be
        self._measure_graph(seq)

    def _age(self) -> int:
        """The site's, in checks."""
        return min(int(self._index.site["checks"][0]), self._max_age)

    def _measure_graph(self, seq: int) -> None:
        state, usable = self._state(), np.flatnonzero(self._index.usable_from <= seq)
        usable = usable[np.argsort(self._index.added_at[usable], kind="stable")]
        frames = state.reference.take(usable, axis=1), self._hours[usable], self._labels[:, usable]
        graph = measure_graph(*frames, self._numeric, self.registry.owners, len(state.sensors))
        for name, table in self._graph_tables.items():
            table.array[:] = getattr(graph, name)
        self._label_scales, self._revision = graph.label_scales, -1
        self._next_graph = seq + max(INTERVAL * self._age() // 3, MIN_GRAPH_INTERVAL)

    def _state(self) -> PeerState:
        """The tables as the kernels take them."""
        if self._revision != self.registry.revision:
            self._revision, owners = self.registry.revision, self.registry.owners
            sensors = len(self.registry.sensors)
            arrays = {name: table.array for name, table in self._graph_tables.items()}
            columns, starts = sort_columns(owners, arrays["counts"], sensors)
            graph = PeerGraph(
                **arrays, label_scales=self._label_scales, columns=columns, starts=starts
            )
            self._cached_state = PeerState(
                **{name: table.array for name, table in self._tables.items()},
                labels=self._labels,
                hours=self._hours,
                graph=graph,
                rng=self._rng,
                unusable=np.empty(SLOTS, np.uint16),
                distances=np.empty((sensors + 2, SLOTS), np.uint16),
                sums=np.zeros(SLOTS, np.float32),
                closest=np.empty(len(owners), np.float32),
                healthy_peers=np.empty(MAX_PEERS, np.int64),
                found=np.empty(NEIGHBOURS, np.int64),
            )
            close = graph.correlations[:, :CLOSEST_PEERS] >= CLOSE_CORRELATION
            self.closest_peers = np.where(close, graph.peers[:, :CLOSEST_PEERS], -1)
        return self._cached_state

    def _release(self, released: Released) -> None:
        peers = self._graph_tables["peers"].array
        peers[np.isin(peers, released.sensors)] = -1
