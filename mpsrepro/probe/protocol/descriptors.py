"""Passing file descriptors between processes, which `socket.send_fds` does only from Python 3.9."""

from __future__ import annotations

import array
import socket
from typing import Sequence

MOST_DESCRIPTORS = 8
LONGEST_MESSAGE = 4096


def send(link: socket.socket, message: bytes, descriptors: Sequence[int]) -> None:
    link.sendmsg([message], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))])


def receive(link: socket.socket) -> tuple[bytes, list[int]]:
    descriptors = array.array("i")
    room = socket.CMSG_SPACE(MOST_DESCRIPTORS * descriptors.itemsize)
    message, ancillary, _, _ = link.recvmsg(LONGEST_MESSAGE, room)
    for _, _, data in ancillary:
        descriptors.frombytes(data)
    return message, list(descriptors)
