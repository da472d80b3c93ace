"""Logs go to stderr: readable on a terminal, one JSON object a line anywhere else."""

import logging
import os
import sys

import structlog
from structlog.typing import Processor


def configure_logging(level: int = logging.INFO) -> None:
    """Send our logs from `level` up, and libraries' warnings, through one formatter."""
    stamps: list[Processor] = [structlog.stdlib.add_log_level]
    renderers: list[Processor]
    if sys.stderr.isatty():
        stamps.append(structlog.processors.TimeStamper("%H:%M:%S", utc=False))
        renderers = [
            structlog.dev.ConsoleRenderer(
                colors=not os.environ.get("NO_COLOR"),
                repr_native_str=True,  # names come off the network: escape their control codes
                exception_formatter=structlog.dev.plain_traceback,  # no locals, so no passwords
            )
        ]
    else:
        stamps.append(structlog.processors.TimeStamper("iso"))
        renderers = [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]

    formatter = structlog.stdlib.ProcessorFormatter
    handler = logging.StreamHandler()
    handler.setFormatter(
        formatter(
            foreign_pre_chain=stamps, processors=[formatter.remove_processors_meta, *renderers]
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    ours = logging.getLogger("iobt_edge")
    ours.setLevel(level)
    structlog.configure(
        processors=[*stamps, formatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: ours,
    )
