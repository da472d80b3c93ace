import gc
import os

import pytest

from tests.support.broker import BrokerProcess
from tests.support.client import Probe
from tests.support.daemon import DaemonProcess

# As the command does, before NumPy loads. Idle BLAS threads would take CPU from the other workers.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

# A worker takes one file at a time. These take longest, so they start first and none is left to run
# alone at the end. Files that mostly wait alternate with files that compute.
LONGEST_FILES = (
    "tests/daemon/web/test_browser.py",
    "tests/trust/test_faults.py",
    "tests/cli/test_demo.py",
    "tests/daemon/test_faults.py",
    "tests/store/test_migrations.py",
    "tests/ensemble/test_refit.py",
    "tests/test_engine.py",
    "tests/trust/test_real_change.py",
)


def pytest_collection_modifyitems(items):
    ranks = {path: rank for rank, path in enumerate(LONGEST_FILES)}
    items.sort(key=lambda item: ranks.get(item.nodeid.partition("::")[0], len(ranks)))


def pytest_collection_finish():
    """Spare the garbage collector from walking through every imported library again and again."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def no_features_from_time(monkeypatch):
    """Engines in this process derive nothing from a channel's past, which is a third quicker.

    It is for tests that run many engines to check something else.
    """
    monkeypatch.setattr("iobt_edge.features.temporal.transform.offers_for", lambda *_, **__: [])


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
