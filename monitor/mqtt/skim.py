"""Takes whole PUBLISH packets straight from a TCP socket.

paho makes three system calls for a message, which cost more than all that the engine does with it.
This looks ahead, and leaves in the socket, for paho, whatever it is not sure of.
"""

import socket

from monitor.mqtt.inbox import Inbox

_LOOK_BYTES = 65536
_PUBLISH, _TYPE_AND_QOS_2 = 0x30, 0xF4


def skim(sock: socket.socket, inbox: Inbox, limit: int, v5: bool) -> None:
    """Call only between two packets."""
    try:
        data = sock.recv(_LOOK_BYTES, socket.MSG_PEEK)
    except OSError:  # nothing is there, or paho is about to find the connection lost
        return
    done, size = 0, len(data)
    for _ in range(limit):
        if inbox.full or done + 5 > size or data[done] & _TYPE_AND_QOS_2 != _PUBLISH:
            break
        flags = data[done]
        length, at = _number(data, done + 1)
        end = at + length
        if end > size or length < 3:
            break
        id_at = at + 2 + (data[at] << 8 | data[at + 1])
        id_end = id_at + (flags & 2)  # QoS 0 has no packet id
        body = sum(_number(data, id_end)) if v5 else id_end  # past the properties
        if body > end:
            break
        packet_id = int.from_bytes(data[id_at:id_end])
        inbox.add(data[at + 2 : id_at], data[body:end], packet_id, flags & 1 == 1)
        done = end
    while done:
        done -= len(sock.recv(done)) or done


def _number(data: bytes, at: int) -> tuple[int, int]:
    """An integer of up to four bytes, and the place after it."""
    if at < len(data) and data[at] < 128:
        return data[at], at + 1
    number = 0
    for place, byte in enumerate(data[at : at + 4]):
        number |= (byte & 127) << 7 * place
        if byte < 128:
            return number, at + place + 1
    return len(data), len(data)  # cut off or malformed, so it ends beyond the data
