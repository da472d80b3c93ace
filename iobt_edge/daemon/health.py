"""The daemon's account of itself."""

import asyncio
import resource
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import structlog

from iobt_edge.daemon.commands.server import RequestServer
from iobt_edge.daemon.counters import RateLimiter
from iobt_edge.daemon.ingest.devices import DeviceTracker
from iobt_edge.daemon.ingest.handler import MessageHandler
from iobt_edge.daemon.ingest.queue import IngestQueue
from iobt_edge.daemon.ingest.router import Router
from iobt_edge.daemon.persistence.writer import StateWriter
from iobt_edge.daemon.publish.outbox import Outbox
from iobt_edge.daemon.runtime import release_memory
from iobt_edge.daemon.scheduler import Drive
from iobt_edge.daemon.session import Session
from iobt_edge.threads import in_thread

INTERVAL = 5.0  # seconds
SILENT_FRAMES = 60  # a filter that has delivered nothing after so many periods online...
SILENT_AT_MOST = 600.0  # ...or so many seconds, is warned of
MEGABYTE = 2**20

log = structlog.get_logger()


@dataclass
class Health:
    session: Session
    router: Router
    backlog: IngestQueue
    inbox: MessageHandler
    feeds: DeviceTracker
    drive: Drive
    outbox: Outbox
    keeper: StateWriter
    control: RequestServer
    _started: float = field(default_factory=time.monotonic)
    _rates: dict[str, float] = field(default_factory=lambda: {"readings": 0.0, "labels": 0.0})

    def figures(self) -> dict[str, Any]:
        inbox, backlog = self.inbox, self.backlog
        return {
            "time": time.time(),
            "uptime": round(time.monotonic() - self._started, 1),
            "online": self.session.online_since is not None,
            "frames": self.drive.frames,
            "taken": inbox.taken,
            "rates": self._rates,
            "refused": {
                "readings": inbox.refused_readings.counts,
                "labels": inbox.refused_labels.counts,
                "contexts": inbox.refused_contexts.counts,
            },
            "ignored": inbox.ignored,
            "late": self.feeds.late,
            "dropped": {
                "readings": backlog.shed,
                "refusals": inbox.unpublished_refusals,
                "outbound": self.outbox.dropped,
                "frames": self.drive.skipped_frames,
            },
            "queued": {
                "readings": backlog.readings,
                "labels": backlog.labels,
                "outbound": self.outbox.queued,
            },
            "silent_filters": self.router.silent,
            "outages": self.session.outages.counts,
            "errors": self.drive.errors.counts,
            "memory_mb": round(_resident_bytes() / MEGABYTE, 1),
            "peak_memory_mb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, 1),
            "store": self.keeper.health(),
            "commands": self.control.health(),
        }

    async def run(self, topic: str, period: float) -> NoReturn:
        """Publish the figures, and log what in them needs an operator."""
        max_silence = min(SILENT_FRAMES * period, SILENT_AT_MOST)
        warned, shed_lines = False, RateLimiter(burst=3, interval=600.0)
        while True:
            taken, shed, since = self.inbox.taken.copy(), self.backlog.shed, time.monotonic()
            await asyncio.sleep(INTERVAL)
            await self.drive.give_way()
            await in_thread(release_memory)  # what jobs and writes have freed
            now, online_since = time.monotonic(), self.session.online_since
            self._rates = {
                kind: round((count - taken[kind]) / (now - since), 2)
                for kind, count in self.inbox.taken.items()
            }
            with self.drive.surviving("health"):
                self.outbox.send(topic, self.figures())
            if self.backlog.shed > shed and shed_lines.spend(now):
                log.warning(
                    "overloaded; old readings are shed",
                    count=self.backlog.shed,
                    busiest=self.backlog.busiest,
                    max_rate=self.backlog.max_rate,
                )
            if not warned and online_since is not None and now - online_since >= max_silence:
                warned = True
                for silent in self.router.silent:
                    log.warning(
                        "a filter has never delivered; check its spelling, and the broker's ACL",
                        filter=silent,
                    )


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_bytes().split()[1]) * resource.getpagesize()
