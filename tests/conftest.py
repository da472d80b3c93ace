import pytest

from tests.support.broker import BrokerProcess
from tests.support.client import Probe


@pytest.fixture
def broker(tmp_path_factory):
    """A running broker of this test's own, with a `url` and a `port`."""
    process = BrokerProcess(tmp_path_factory.mktemp("broker"))
    try:
        process.start()
        yield process
    finally:
        process.stop()


@pytest.fixture
def probe(broker):
    """A client that hears everything on `broker`."""
    with Probe(broker.port) as client:
        yield client
