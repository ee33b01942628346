"""Reads many PUBLISH packets from a TCP socket with two system calls.

paho makes three system calls for a message, which cost more than all that the engine does with it.
This peeks at the socket, and leaves there, for paho, whatever is not a whole PUBLISH at QoS 0 or 1.
"""

import socket

from monitor.mqtt.inbox import Packet

_PEEK_BYTES = 65536
_PUBLISH, _TYPE_AND_QOS_2 = 0x30, 0xF4


def read_publishes(sock: socket.socket, limit: int, v5: bool) -> list[Packet]:
    """Call only between two packets."""
    try:
        data = sock.recv(_PEEK_BYTES, socket.MSG_PEEK)
    except OSError:  # nothing is there, or paho is about to find the connection lost
        return []
    packets: list[Packet] = []
    done, size = 0, len(data)
    for _ in range(limit):
        if done + 5 > size or (flags := data[done]) & _TYPE_AND_QOS_2 != _PUBLISH:
            break
        length, at = data[done + 1], done + 2
        if length > 127:
            length, at = _variable_integer(data, done + 1)
        end = at + length
        if end > size or length < 3:
            break
        id_at = at + 2 + (data[at] << 8 | data[at + 1])
        body = id_at + (flags & 2)  # QoS 0 has no packet id
        if v5:  # past the properties, of which there are mostly none
            body = body + 1 if body < end and not data[body] else sum(_variable_integer(data, body))
        if body > end:
            break
        packet_id = data[id_at] << 8 | data[id_at + 1] if flags & 2 else 0
        packets.append((data[at + 2 : id_at], data[body:end], packet_id, flags))
        done = end
    while done:
        done -= len(sock.recv(done)) or done
    return packets


def _variable_integer(data: bytes, at: int) -> tuple[int, int]:
    """An integer of up to four bytes, and the place after it."""
    number = 0
    for place, byte in enumerate(data[at : at + 4]):
        number |= (byte & 127) << 7 * place
        if byte < 128:
            return number, at + place + 1
    return len(data), len(data)  # cut off or malformed, so it ends beyond the data
