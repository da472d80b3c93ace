"""What systemd wants to hear from a service of Type=notify. See sd_notify(3)."""

import os
import socket
from contextlib import suppress

LONGEST_PULSE = 1.0  # seconds


def notify(state: str) -> None:
    """Say so, if anyone listens. It neither waits nor fails."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        abstract = address.startswith("@")
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.setblocking(False)
            sender.sendto(state.encode(), f"\0{address[1:]}" if abstract else address)


def pulse_interval() -> float:
    """The seconds between signs of life, which leave the watchdog's timeout a wide margin."""
    timeout = os.environ.get("WATCHDOG_USEC", "")
    return min(int(timeout) / 4e6, LONGEST_PULSE) if timeout.isdecimal() else LONGEST_PULSE
