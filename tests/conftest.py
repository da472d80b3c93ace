import pytest

from tests.support.broker import BrokerProcess
from tests.support.client import Probe
from tests.support.daemon import DaemonProcess


@pytest.fixture(autouse=True, scope="session")
def state_home(tmp_path_factory):
    """No test, and no process that one starts, finds the user's own state or credentials."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state-home")))
        for name in ("STATE_DIRECTORY", "CREDENTIALS_DIRECTORY", "NOTIFY_SOCKET"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture
def broker(tmp_path_factory):
    """A running broker for this test alone, with a `url` and a `port`."""
    process = BrokerProcess(tmp_path_factory.mktemp("broker"))
    try:
        process.start()
        yield process
    finally:
        process.stop()


@pytest.fixture
def probe(broker):
    """A client that receives everything on `broker`."""
    with Probe(broker.port) as client:
        yield client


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
        probe.wait(f"{daemon.root}/status", lambda status: status["state"] == "online")
        return daemon

    return start
