import json

import pytest

from iobt_edge.formats.devices import decoder_for
from iobt_edge.sources import Source


@pytest.fixture
def listen():
    """Make a source, and return a function that gives the one thing that a message to it says."""

    def listen(**keys):
        decoder = decoder_for(Source(**keys))

        def hear_all(topic, message):
            if not isinstance(message, str | bytes):
                message = json.dumps(message)
            return decoder.decode(topic, message.encode() if isinstance(message, str) else message)

        def hear(topic, message):
            (said,) = hear_all(topic, message)
            return said

        hear.all = hear_all
        return hear

    return listen
