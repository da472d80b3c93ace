import pytest

from tests.support.daemon import DaemonProcess


@pytest.fixture
def launch():
    """Starts daemons, and ends those that the test leaves running."""
    daemons = []

    def start(url, *flags, **options):
        daemons.append(DaemonProcess(url, *flags, **options))
        return daemons[-1]

    yield start
    for daemon in daemons:
        daemon.close()
    for daemon in daemons:
        assert not [line for line in daemon.lines if "Traceback" in line]


@pytest.fixture
def online(launch, broker, probe):
    """Starts a daemon on `broker`, and waits until it says that it is online."""

    def start(*flags, **options):
        daemon = launch(broker.url, *flags, **options)
        daemon.wait_for_log('"online"')
        probe.wait(f"{daemon.root}/status", lambda status: status == {"state": "online"})
        return daemon

    return start
