import json
import os
import pty
import subprocess
import sys

PROGRAM = r"""
import logging, structlog
from iobt_edge.cli.logs import configure_logging

configure_logging()
structlog.get_logger().debug("too fine")
structlog.get_logger().info("sensor found", sensor="door\x1b[2J")
logging.getLogger("library").warning("look %s", "out")
"""


def test_logs_are_json_lines_when_stderr_is_not_a_terminal():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, check=True)
    ours, theirs = map(json.loads, done.stderr.splitlines())
    assert ours.pop("timestamp").endswith("Z")
    assert ours == {"event": "sensor found", "level": "info", "sensor": "door\x1b[2J"}
    assert (theirs["event"], theirs["level"]) == ("look out", "warning")
    assert not done.stdout


def test_logs_on_a_terminal_are_readable_and_carry_no_foreign_control_codes():
    screen, terminal = pty.openpty()
    environment = os.environ | {"NO_COLOR": "1"}
    subprocess.run([sys.executable, "-c", PROGRAM], stderr=terminal, env=environment, check=True)
    shown = os.read(screen, 4096).decode()
    os.close(screen)
    os.close(terminal)
    assert r"sensor='door\x1b[2J'" in shown
    assert "\x1b" not in shown
