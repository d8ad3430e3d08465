"""Notices at once when a publisher on this machine is killed, which DDS takes seconds to do."""

import ctypes
import os
import select

from robostage.nodes.wire import Wire

_FAST_DDS = (0x01, 0x0F)
_ID_SPAN = 1 << 16
_MAX_PROCESS_ID = 1 << 22
_PIDFD_OPEN, _syscall = 434, ctypes.CDLL(None).syscall


class PublisherWatch:
    """Fast DDS starts each endpoint's id with its vendor, its host, and the low 16 bits of its process id."""

    def __init__(self, wire: Wire, topic: str) -> None:
        """`wire` must subscribe to the topic."""
        self._wire, self._topic = wire, topic
        self._processes: dict[tuple[int, ...], list[int]] = {}

    def one_has_died(self) -> bool:
        """True once for each. Another process whose id has the same low bits can cause a needless hold."""
        ids = {tuple(info.endpoint_gid) for info in self._wire.ros.get_publishers_info_by_topic(self._topic)}
        for new in ids - self._processes.keys():
            self._processes[new] = _open_processes(new[4] | new[5] << 8) if self._is_local(new) else []
        died = False
        for each, descriptors in list(self._processes.items()):
            ended = bool(descriptors and select.select(descriptors, [], [], 0)[0])
            died |= ended and each in ids
            while descriptors and (ended or each not in ids):
                os.close(descriptors.pop())
            if each not in ids:
                del self._processes[each]
        return died

    def _is_local(self, publisher_id: tuple[int, ...]) -> bool:
        readers = self._wire.ros.get_subscriptions_info_by_topic(self._topic)
        own = [tuple(info.endpoint_gid[:4]) for info in readers if info.node_name == self._wire.ros.get_name()]
        return publisher_id[:2] == _FAST_DDS and publisher_id[:4] in own


def _open_processes(low_bits: int) -> list[int]:
    """By the system call, since conda's builds of Python lack os.pidfd_open."""
    tries = (_syscall(_PIDFD_OPEN, process_id, 0) for process_id in range(low_bits, _MAX_PROCESS_ID, _ID_SPAN))
    return [descriptor for descriptor in tries if descriptor >= 0]
