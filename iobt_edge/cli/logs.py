"""Logs go to stderr: readable on a terminal, one JSON object a line anywhere else."""

import logging
import os
import sys

import structlog
from structlog.typing import Processor


def configure_logging(level: int = logging.INFO) -> None:
    """Format this package's logs from `level` up, and libraries' warnings, in the same way."""
    metadata: list[Processor] = [structlog.stdlib.add_log_level]
    renderers: list[Processor]
    if sys.stderr.isatty():
        metadata.append(structlog.processors.TimeStamper("%H:%M:%S", utc=False))
        renderers = [
            structlog.dev.ConsoleRenderer(
                colors=not os.environ.get("NO_COLOR"),
                repr_native_str=True,  # names come from the network: escape control codes
                exception_formatter=structlog.dev.plain_traceback,  # no locals, so no passwords
            )
        ]
    else:
        metadata.append(structlog.processors.TimeStamper("iso"))
        renderers = [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]

    formatter = structlog.stdlib.ProcessorFormatter
    handler = logging.StreamHandler()
    processors = [formatter.remove_processors_meta, *renderers]
    handler.setFormatter(formatter(foreign_pre_chain=metadata, processors=processors))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logger = logging.getLogger("iobt_edge")
    logger.setLevel(level)
    structlog.configure(
        processors=[*metadata, formatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: logger,
    )
