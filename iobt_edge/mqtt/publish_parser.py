"""Parses PUBLISH packets from a broker's byte stream, a block at a time. It does no I/O.

paho makes three system calls and a dozen objects for each message, and holds a packet of any size
in memory. So inbound PUBLISH packets are read here, and every other packet is left to paho.
"""

MAX_PACKET = 2**22  # bytes kept of a packet: above every payload limit, so a cut one is refused

_PUBLISH, _QOS, _RETAIN = 0x30, 0x06, 0x01

Message = tuple[str, bytes, bool]  # topic, payload, retained; a plain tuple is the cheapest


class PublishParser:
    def __init__(self, mqtt5: bool) -> None:
        self.others = bytearray()  # whole packets that are not messages, for the caller to take
        self.unacknowledged: list[int] = []  # ids of messages at QoS 1, for the caller to take
        self._mqtt5 = mqtt5
        self._partial = bytearray()  # a packet whose end is still to come
        self._needed = 0  # its length, if known
        self._surplus = 0  # bytes still to come of a packet that was cut

    def split(self, block: bytes) -> list[Message]:
        """The messages that end in this block. Raises ValueError if it is not MQTT."""
        if self._partial:
            self._partial += block
            if len(self._partial) < self._needed:
                return []
            block = bytes(self._partial)
        messages: list[Message] = []
        at, length, mqtt5 = self._surplus, len(block), self._mqtt5
        self._needed = 0
        while at < length:
            try:
                size, body = _varint(block, at + 1)
            except IndexError:
                break
            end = body + (size if size < MAX_PACKET else MAX_PACKET)
            if end > length:
                self._needed = end - at
                break
            header = block[at]
            if header & 0xF0 == _PUBLISH:
                rest = body + 2 + (block[body] << 8 | block[body + 1])
                topic = block[body + 2 : rest].decode("utf-8", "replace")
                if header & _QOS:
                    self.unacknowledged.append(block[rest] << 8 | block[rest + 1])
                    rest += 2
                if mqtt5:
                    properties, rest = _varint(block, rest)
                    rest += properties
                messages.append((topic, block[rest:end], header & _RETAIN != 0))
            else:
                self.others += block[at:end]
            at = body + size
        self._partial, self._surplus = bytearray(block[at:]), max(at - length, 0)
        return messages


def _varint(block: bytes, at: int) -> tuple[int, int]:
    """MQTT's variable byte integer at this position, and the position after it."""
    if (number := block[at]) < 0x80:
        return number, at + 1
    number &= 0x7F
    for shift in (7, 14, 21):
        at += 1
        number |= (block[at] & 0x7F) << shift
        if block[at] < 0x80:
            return number, at + 1
    raise ValueError("a length has more than four bytes")
