"""A client that speaks ibsim's socket protocol itself."""

import socket
import struct
from collections.abc import Iterable
from typing import Self

from . import mads
from .mads import Route
from .sim import PATIENCE, Sim

ENVELOPE = struct.Struct(">H2xH2xIII4xQ")  # dlid, slid, dqp, sqp, status, length
CONTROL = struct.Struct("=IIII64s")  # magic, client, type, length, data
CONNECT, DISCONNECT = 1, 2
SA_HEADER = 56
PIECE, FIRST_PIECE = 1, 3  # how madtap.c marks a piece of a long SA message that more will follow


class Host:
    """A client on one node's first port. ibsim takes ten clients at once, so close it."""

    def __init__(self, sim: Sim, node: str = "") -> None:
        token = 0x40000000 + next(sim.serial)  # stands where libumad2sim gives its pid
        self._control, self._data = (socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) for _ in range(2))
        for end, role in (self._control, "ctl"), (self._data, "in"):
            end.bind(f"\0{sim.name}:{role}{token}\0")
            end.settimeout(PATIENCE)
        self._control.connect(f"\0{sim.name}:ctl\0")
        self._client = self._tid = 0
        welcome = self._ask(CONNECT, struct.pack("=III32s", token, 0, 0, sim.node_id(node).encode()))
        (self._client,) = struct.unpack_from("=I", welcome)
        self._data.connect(f"\0{sim.name}:out{self._client}\0")
        self.guid = mads.number(self.smp((), mads.NODE_INFO), 20, 8)
        self.gid = mads.gid(self.guid)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._ask(DISCONNECT)
        self._control.close()
        self._data.close()

    def _ask(self, kind: int, data: bytes = b"") -> bytes:
        self._control.send(CONTROL.pack(0xDEADBEEF, self._client, kind, len(data), data))
        _, _, answer, _, data = CONTROL.unpack(self._control.recv(CONTROL.size))
        if not answer:
            raise RuntimeError("ibsim refused the client: no such node, or ten are connected")
        return data

    def exchange(
        self, requests: Iterable[bytes], lid: int, qp: int, window: int = 32, seconds: float = PATIENCE
    ) -> list[bytes]:
        """Return the MADs' answers in order. One that ibsim drops is b""; silence raises TimeoutError."""
        envelope = ENVELOPE.pack(lid, lid if lid == mads.PERMISSIVE_LID else 0, qp, qp, 0, 256)
        answers: list[bytearray] = []
        waiting: dict[bytes, bytearray] = {}
        self._data.settimeout(seconds)

        def receive() -> None:
            packet = self._data.recv(ENVELOPE.size + 256)
            *_, lost, length = ENVELOPE.unpack_from(packet)
            mad = packet[ENVELOPE.size : ENVELOPE.size + length]
            answer = waiting.get(mad[12:16])
            if answer is None:
                return
            if not lost:
                answer += mad[SA_HEADER:] if answer else mad
            if lost or mad[1] != 3 or mad[47] not in (PIECE, FIRST_PIECE):
                del waiting[mad[12:16]]

        for request in requests:
            self._tid += 1
            tid = self._tid.to_bytes(4, "big")
            answers.append(waiting.setdefault(tid, bytearray()))
            self._data.send(envelope + request[:12] + tid + request[16:].ljust(240, b"\0"))
            while len(waiting) >= window:
                receive()
        while waiting:
            receive()
        return list(map(bytes, answers))

    def smps(self, requests: Iterable[tuple[Route, int, int]]) -> list[bytes]:
        """The data from directed-route Gets of (route, attribute, modifier); a lost or refused one gives b""."""
        gets = (mads.smp_mad(route, mads.GET, attribute, modifier) for route, attribute, modifier in requests)
        return [
            b"" if mads.status(answer) else answer[64:128] for answer in self.exchange(gets, mads.PERMISSIVE_LID, 0)
        ]

    def smp(self, route: Route, attribute: int, modifier: int = 0) -> bytes:
        return self.smps([(route, attribute, modifier)])[0]

    def set(self, route: Route, attribute: int, modifier: int, data: bytes) -> int:
        """Send a directed-route Set, and return its status."""
        return mads.status(
            self._answer(mads.smp_mad(route, mads.SET, attribute, modifier, data), mads.PERMISSIVE_LID, 0)
        )

    def _answer(self, request: bytes, lid: int, qp: int, seconds: float = PATIENCE) -> bytes:
        (answer,) = self.exchange([request], lid, qp, seconds=seconds)
        if not answer:
            raise TimeoutError("ibsim found no one to take the request")
        return answer

    @property
    def lid(self) -> int:
        return mads.number(self.smp((), mads.PORT_INFO), 16, 2)

    @property
    def sm_lid(self) -> int:
        return mads.number(self.smp((), mads.PORT_INFO), 18, 2)

    def sa(
        self,
        method: int,
        attribute: int,
        mask: int,
        record: bytes = b"",
        *,
        key: int = 0,
        modifier: int = 0,
        seconds: float = PATIENCE,
    ) -> tuple[int, list[bytes]]:
        """Return the MAD status (0x0600 is insufficient components) and the records."""
        request = mads.sa_mad(method, attribute, mask, record, key=key, modifier=modifier)
        answer = self._answer(request, self.sm_lid, 1, seconds)
        status, size, data = mads.status(answer), 8 * mads.number(answer, 44, 2), answer[SA_HEADER:]
        if method not in (mads.GET_TABLE, mads.GET_MULTI):
            return status, [data]
        return status, [data[i : i + size] for i in range(0, len(data) - size + 1, size)] if size and not status else []

    def has_path(self, guid: int, pkey: int = 0) -> bool:
        return self.sa(mads.GET, mads.PATH_RECORD, *mads.path_query(mads.gid(guid), self.gid, pkey))[0] == 0

    def join_broadcast(self, pkey: int = 0x7FFF) -> tuple[int, int]:
        """Join as IPoIB does, and return the status and the MLID."""
        member = mads.mc_member(mads.broadcast_mgid(pkey), self.gid, pkey=0x8000 | pkey)
        status, (reply,) = self.sa(mads.SET, mads.MC_MEMBER_RECORD, mads.IPOIB_JOIN_MASK, member)
        return status, mads.number(reply, 36, 2)
