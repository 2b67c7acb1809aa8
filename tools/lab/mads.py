"""SMPs and SA requests as bytes."""

import socket
import struct

GET, SET, GET_TABLE, GET_MULTI, DELETE = 0x01, 0x02, 0x12, 0x14, 0x15
NODE_DESC, NODE_INFO, SWITCH_INFO, PORT_INFO, PKEY_TABLE = 0x10, 0x11, 0x12, 0x15, 0x16
SL2VL, VL_ARB, LFT, MFT, SM_INFO = 0x17, 0x18, 0x19, 0x1B, 0x20
CLASS_PORT_INFO, INFORM_INFO, NODE_RECORD, PATH_RECORD, MC_MEMBER_RECORD = 0x01, 0x03, 0x11, 0x35, 0x38
SMP_NAMES = {
    NODE_DESC: "NodeDesc",
    NODE_INFO: "NodeInfo",
    SWITCH_INFO: "SwitchInfo",
    PORT_INFO: "PortInfo",
    PKEY_TABLE: "PKey",
    SL2VL: "SL2VL",
    VL_ARB: "VLArb",
    LFT: "LFT",
    MFT: "MFT",
    SM_INFO: "SMInfo",
}
PERMISSIVE_LID = 0xFFFF
IPOIB_JOIN_MASK = 0x10083

Route = tuple[int, ...]  # the exit port at each hop


def number(data: bytes, offset: int, size: int) -> int:
    return int.from_bytes(data[offset : offset + size], "big")


def status(mad: bytes) -> int:
    """Without the direction bit of a directed route."""
    return number(mad, 4, 2) & 0x7FFF


def gid(guid: int) -> bytes:
    return struct.pack(">QQ", 0xFE80 << 48, guid)


def broadcast_mgid(pkey: int) -> str:
    return f"ff12:401b:{0x8000 | pkey:x}::ffff:ffff"


def smp_mad(route: Route, method: int, attribute: int, modifier: int = 0, data: bytes = b"") -> bytes:
    header = struct.pack(">BBBBHBB8xH2xI8xI28x", 1, 0x81, 1, method, 0, 0, len(route), attribute, modifier, 0xFFFFFFFF)
    return header + data.ljust(64, b"\0") + bytes((0, *route))


def sa_mad(method: int, attribute: int, mask: int, record: bytes = b"", *, key: int = 0, modifier: int = 0) -> bytes:
    rmpp = bytes((1, 1, 7)) if method == GET_MULTI else b""  # one segment: active, first and last
    return struct.pack(">BBBB12xH2xI12sQ4xQ", 1, 3, 2, method, attribute, modifier, rmpp, key, mask) + record


def mc_member(
    mgid: str,
    port_gid: bytes = bytes(16),
    *,
    qkey: int = 0,
    mtu: int = 0,
    tclass: int = 0,
    pkey: int = 0,
    rate: int = 0,
    life: int = 0,
    sl: int = 0,
    scope_state: int = 1,
) -> bytes:
    """MTU, rate and life are whole bytes, with their selectors."""
    values = struct.pack(">I2xBBHBBIB3x", qkey, mtu, tclass, pkey, rate, life, sl << 28, scope_state)
    return socket.inet_pton(socket.AF_INET6, mgid) + port_gid + values


def path_query(dgid: bytes, sgid: bytes, pkey: int = 0) -> tuple[int, bytes]:
    """Mask and record of a one-path lookup by GIDs, and by P_Key if one is given."""
    return 0x100C | (0x2000 if pkey else 0), bytes(8) + dgid + sgid + bytes(9) + struct.pack(">BH", 1, pkey)
