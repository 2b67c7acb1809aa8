"""OpenSM and policysmd get the same seeded requests on the same fabric, and must give the same answers.

A difference passes only if a function in DIFFERENCES explains it, and docs/sa.md has a row of that name.
"""

import contextlib
import os
import random
import struct
from collections import Counter
from dataclasses import dataclass

import pytest

from lab import Host, OpenSM, PolicySM, Snapshot, mads, paths, shapes
from lab.mads import DELETE, GET, GET_MULTI, GET_TABLE, SET, number

SEED = int(os.environ.get("SEED", "1"))
REQUESTS = int(os.environ.get("REQUESTS", "3000"))
HOSTS, ASKERS = 6, (0, 1, 3, 5)
ANCHOR = 2  # a host in every partition
PARTITIONS = 0xFFFF, 0x8010, 0x8020
CLASS, INFORM, NODE, PORT, SL2VL, SWITCH, LFT, MFT, MANAGER, LINK = 1, 3, 0x11, 0x12, 0x13, 0x14, 0x15, 0x17, 0x18, 0x20
GUIDS, SERVICE, PKEYS, PATH, VLARB, MEMBER, MULTIPATH, INFORMS = 0x30, 0x31, 0x33, 0x35, 0x36, 0x38, 0x3A, 0xF3
SIZES = {CLASS: 72, INFORM: 36, NODE: 108, PORT: 68, SL2VL: 16, SWITCH: 24, LFT: 72, MFT: 72, MANAGER: 25, LINK: 6}
SIZES |= {GUIDS: 72, SERVICE: 176, PKEYS: 72, PATH: 58, VLARB: 72, MEMBER: 50, MULTIPATH: 58, INFORMS: 60}
# The components to search by: mask bit -> a byte in the field.
SEARCHES = {
    NODE: {0: 1, 4: 6, 5: 7, 6: 15, 7: 23, 8: 31, 9: 33, 10: 35, 13: 43, 14: 50},
    PORT: {0: 1, 1: 2, 6: 23, 7: 27, 15: 36, 20: 38, 31: 45},
    SL2VL: {0: 1, 1: 2, 2: 3},
    SWITCH: {0: 1},
    LFT: {0: 1, 1: 3},
    MANAGER: {0: 1, 2: 11, 5: 24, 6: 24},
    LINK: {0: 1, 1: 2, 2: 3, 3: 5},
    GUIDS: {0: 1, 1: 2},
    PKEYS: {0: 1, 2: 4},
    VLARB: {0: 1, 1: 2, 2: 3},
}


@dataclass(frozen=True)
class Request:
    host: int
    method: int
    attribute: int
    mask: int = 0
    data: bytes = b""
    key: int = 0

    def has(self, *bits):
        return all(self.mask >> bit & 1 for bit in bits)


def build_fabric():
    fabric = shapes.Fabric()
    spine, leaves = fabric.switch("spine"), [fabric.switch(f"leaf{i}") for i in range(2)]
    for n in range(HOSTS):
        fabric.host(leaves[n % 2], speed="4xQDR" if n == 2 else "4xEDR")
    for leaf in leaves:
        fabric.link(leaf, spine)
    return fabric


class Generator:
    """Mostly valid requests, some with one thing wrong. Searches start from records that exist."""

    def __init__(self, tables, lids):
        self.random, self.tables, self.lids = random.Random(SEED), tables, lids

    def pick(self, usual, *odd):
        return self.random.choice(odd) if self.random.random() < 0.15 else usual

    def bits(self, *groups, chance=0.25):
        return sum(group for group in groups if self.random.random() < chance)

    def guid(self):
        return self.pick(self.random.choice([shapes.host_guid(n) for n in range(HOSTS)]), shapes.SWITCH_GUID, 0x99)

    def pkey(self):
        return self.random.choice([0xFFFF, *PARTITIONS])

    def bound(self, *codes):
        return self.random.randrange(3) << 6 | self.random.choice(codes)

    def search(self, host):
        attribute = self.random.choice(list(SEARCHES))
        record = bytearray(self.random.choice(self.tables[attribute]))
        mask = self.bits(*(1 << bit for bit in SEARCHES[attribute]), chance=0.4)
        if attribute == SL2VL:
            mask |= bool(mask)  # OpenSM 3.3 dies of a port number that some switch lacks
        else:
            record[self.random.choice(list(SEARCHES[attribute].values()))] ^= self.pick(0, 0x10, 0x20)
        method = self.pick(self.random.choice([GET, GET_TABLE]), GET_MULTI)
        return Request(host, method, attribute, mask, bytes(record), self.random.randrange(2))

    def path(self, host):
        source, destination = self.pick(shapes.host_guid(host), self.guid()), self.guid()
        lids = self.lids.get(destination, 999), self.lids.get(self.pick(source, self.guid()), 999)
        limits = self.bound(1, 3, 4, 5, 6), self.bound(1, 3, 7, 16, 17), self.bound(10, 18, 20)
        terms = struct.pack(">2H5xB2H3B", *lids, self.pick(0x81, 1, 0), self.pkey(), self.pick(0, 1), *limits)
        mask = self.random.choice([0xC, 0xC, 0x30, 0x3C, 0x18, 8, 0x10])
        mask |= self.bits(self.pick(3, 1), 1 << 10, 1 << 11, 1 << 12, 1 << 13, 1 << 14, 1 << 15)
        mask |= self.bits(3 << 16, 3 << 18, 3 << 20, chance=0.15)
        data = bytes(8) + mads.gid(destination) + mads.gid(source) + terms
        return Request(host, self.random.choice([GET, GET_TABLE]), PATH, mask, data)

    def multipath(self, host):
        gids = [mads.gid(self.guid()) for _ in range(3)]
        data = bytes(15) + bytes([self.pick(1, 0), 2]) + bytes(7) + b"".join(gids)
        return Request(host, GET_MULTI, MULTIPATH, self.pick(3 << 19, 1 << 19), data)

    def member(self, host):
        pkey = self.pkey()
        mgid = self.random.choice([mads.broadcast_mgid(pkey), f"ff12:401b:{pkey:x}::1", f"ff15:1234::{pkey:x}"])
        values = {"qkey": self.pick(0x0B1B, 5), "mtu": self.pick(0x84, 0x85), "rate": 0x83, "pkey": pkey}
        states = [8] if host == ASKERS[-1] else [1, 1, 1, 2, 4]  # OpenSM miscounts a port that mixes 8 with others
        state = self.pick(self.random.choice(states), 0)
        data = mads.mc_member(mgid, mads.gid(self.pick(shapes.host_guid(host), 0x99)), scope_state=state, **values)
        method = self.random.choice([SET, SET, DELETE, GET, GET_TABLE])
        if method in (GET, GET_TABLE):
            mask = self.bits(1, 4, 0x30, 0x80, 0x300, chance=0.4)
            return Request(host, method, MEMBER, mask, data, self.random.randrange(2))
        return Request(host, method, MEMBER, self.pick(0x173F7, 0x10083, 0x10003, 0x83), data)

    def service(self, host):
        name = self.random.choice([b"a", b"b"]).ljust(64, b"\0")
        identity = struct.pack(">Q16sH", self.random.randrange(3), mads.gid(shapes.host_guid(host)), self.pkey())
        data = identity + struct.pack(">2xI16s", 1000, b"key") + name + bytes([self.random.randrange(2)])
        method = self.random.choice([SET, SET, DELETE, GET, GET_TABLE])
        mask = self.pick(0xF7, 0xE7, 0xF5) if method in (SET, DELETE) else self.bits(1, 2, 4, 0x40, 0x80, chance=0.4)
        return Request(host, method, SERVICE, mask, data, self.random.randrange(2))

    def subscription(self, host):
        if self.random.random() < 0.2:
            return Request(host, GET_TABLE, INFORMS, self.bits(1), mads.gid(self.guid()), self.random.randrange(2))
        subscribe, trap = self.pick(self.random.randrange(2), 2), self.pick(self.random.choice([64, 144]), 257)
        data = struct.pack(">16xH4xBBHHII", 0xFFFF, 1, subscribe, 3, trap, 1 << 8, 4)
        return Request(host, self.pick(SET, GET), INFORM, 0, data, self.random.randrange(2))

    def alias(self, host):
        """Only what is refused, since ibsim's ports take no alias."""
        lid, block = self.lids[shapes.host_guid(host)], self.pick(0, 200)
        return Request(host, SET, GUIDS, self.random.choice([0x21, 0x13]), struct.pack(">HB5xQ", lid, block, 1))

    def other(self, host):
        return Request(host, self.random.choice([GET, GET_TABLE]), self.random.choice([CLASS, MULTIPATH]))

    def anchor(self, pkey):
        """OpenSM empties a broadcast group when its last full member leaves, so each has one that stays."""
        data = mads.mc_member(mads.broadcast_mgid(pkey), mads.gid(shapes.host_guid(ANCHOR)), scope_state=1)
        return Request(ANCHOR, SET, MEMBER, 0x10003, data)

    def requests(self):
        makers = [self.search] * 6 + [self.path] * 5 + [self.member] * 4 + [self.service, self.subscription] * 2
        makers += [self.multipath, self.alias, self.other]
        drawn = [self.random.choice(makers)(self.random.choice(ASKERS)) for _ in range(REQUESTS)]
        return [*map(self.anchor, PARTITIONS), *drawn]


def ask_all(sim, requests):
    with contextlib.ExitStack() as stack:
        hosts = {n: stack.enter_context(Host(sim, shapes.host_name(n))) for n in {*ASKERS, ANCHOR}}
        answers = []
        for request in requests:
            status, records = hosts[request.host].sa(
                request.method, request.attribute, request.mask, request.data, key=request.key
            )
            answers.append((status, [] if status else [record[: SIZES[request.attribute]] for record in records]))
        return answers


# Bytes that each manager is free to choose: capabilities, the way in to a switch, LinearFDBTop, ActCount, the MLID.
FREE = {CLASS: range(2, 8), NODE: [40], SWITCH: [10, 11], MANAGER: range(20, 24), MEMBER: [36, 37]}


def without(answer, offsets):
    status, records = answer
    return status, sorted(bytes(0 if i in offsets else byte for i, byte in enumerate(record)) for record in records)


@dataclass(frozen=True)
class Case:
    """A request, and both answers as (status, records)."""

    request: Request
    theirs: tuple
    ours: tuple
    partitioned: bool
    switch_lids: frozenset
    outsider_lid: int

    @property
    def statuses(self):
        return self.theirs[0], self.ours[0]

    def agree(self, *, but_for=(), on=lambda record: True):
        """Whether the answers are equal on some records, but for some bytes."""
        theirs, ours = (without((status, filter(on, records)), but_for) for status, records in (self.theirs, self.ours))
        return theirs == ours

    def __str__(self):
        theirs, ours = ([record.hex() for record in records[:4]] for _, records in (self.theirs, self.ours))
        return f"{self.request}: statuses {self.statuses}\nOpenSM:   {theirs}\npolicysm: {ours}"

    def counts_differ(self):
        """A Get tells only whether it found none, one or several."""
        return self.request.method == GET and set(self.statuses) <= {0, 0x300, 0x400}


def first_fault(case):
    pairs = {CLASS: [(0x200, 0xC)], SERVICE: [(0x200, 0x300)], PATH: [(0x300, 0x200)]}
    pairs[MULTIPATH] = [(0x200, 0xC), (0x500, 0x200)]
    no_paths = case.request.attribute == PATH and case.theirs == (0, []) and case.ours[0] == 0x200
    return no_paths or case.statuses in pairs.get(case.request.attribute, ())


def any_path(case):
    request = case.request
    is_open = not request.mask & 0x14 or not request.mask & 0x28
    return request.attribute == PATH and request.method == GET and is_open and case.statuses == (0, 0)


def exact_rate(case):
    request, theirs, ours = case.request, case.theirs[1], case.ours[1]
    if request.attribute != PATH or not request.has(18, 19) or request.data[55] >> 6 != 2:
        return False
    return set(theirs) < set(ours) and all(record[55] == request.data[55] for record in ours)


def path_to_itself(case):
    if not case.partitioned or case.request.attribute not in (PATH, MULTIPATH):
        return False
    more = set(case.ours[1]) - set(case.theirs[1])
    is_superset = case.theirs[0] in (0, 0x300) and set(case.theirs[1]) < set(case.ours[1])
    return is_superset and all(record[40:42] == record[42:44] for record in more)


def switch_ports(case):
    request = case.request
    if not case.partitioned or request.attribute not in (PORT, SL2VL, LINK, PKEYS, VLARB):
        return False
    if request.attribute == LINK:  # OpenSM also hides the link of a host that is only a limited member

        def is_of_tenant(record):
            ends = {number(record, 0, 2), number(record, 4, 2)}
            return not ends <= case.switch_lids | {case.outsider_lid}

        return case.counts_differ() or case.agree(on=is_of_tenant)

    def is_of_host(record):
        return number(record, 0, 2) not in case.switch_lids

    if request.method == GET:
        return case.counts_differ() and not (request.has(0) and is_of_host(request.data))
    return case.agree(on=is_of_host, but_for=[2, 3] if request.attribute == PKEYS else ())


def group_values(case):
    request = case.request
    theirs, ours = ({record[48] & 15 for record in answer[1]} for answer in (case.theirs, case.ours))
    unstated = range(32, 49) if request.method == DELETE else [43, 48]
    return request.attribute == MEMBER and case.agree(but_for=unstated) and theirs == ours


def unseen_members(case):
    request = case.request
    if not (case.partitioned and request.attribute == MEMBER and request.key and request.host):
        return False
    theirs, ours = (set(without(answer, [43, 48])[1]) for answer in (case.theirs, case.ours))
    return case.counts_differ() or (request.method == GET_TABLE and case.statuses == (0, 0) and ours < theirs)


def leave_after_takeover(case):
    return (case.request.attribute, case.request.method, case.statuses) == (MEMBER, DELETE, (0x200, 0))


def pkey_tables(case):
    theirs, ours = (set(without(answer, [2, 3])[1]) for answer in (case.theirs, case.ours))
    return case.request.attribute == PKEYS and (case.statuses == (0x400, 0) or ours <= theirs)


def subscription_numbers(case):
    return case.request.attribute == INFORMS and case.agree(but_for=[16, 17])


DIFFERENCES = {
    "Several faults at once": first_fault,
    "Get of any path": any_path,
    "An exact rate": exact_rate,
    "A path to itself": path_to_itself,
    "Switch ports": switch_ports,
    "A group's values": group_values,
    "Members out of sight": unseen_members,
    "A leave after a takeover": leave_after_takeover,
    "P_Key tables": pkey_tables,
    "Subscription numbers": subscription_numbers,
}


def test_the_manual_lists_each_difference():
    manual = (paths.ROOT / "docs/sa.md").read_text()
    assert [name for name in DIFFERENCES if f"| {name} |" not in manual] == []


@pytest.mark.parametrize("partitioned", [False, True])
def test_both_answer_alike(simulate, partitioned):
    sim = simulate(build_fabric())
    guids = [shapes.host_guid(n) for n in range(HOSTS)]
    tenants = {0x10: guids[1:3], 0x20: guids[2:5]} if partitioned else {}
    opensm, policysm = OpenSM(sim), PolicySM(sim)
    for manager in opensm, policysm:
        manager.configure(tenants)
    opensm.start()
    whole = [Request(0, GET_TABLE, attribute, key=1) for attribute in SEARCHES]
    tables = {request.attribute: records for request, (_, records) in zip(whole, ask_all(sim, whole), strict=True)}
    switch_lids = frozenset(number(record, 0, 2) for record in tables[SWITCH])
    lids = Snapshot(sim).lids()
    requests = Generator(tables, lids).requests()
    theirs = ask_all(sim, requests)
    opensm.kill()
    policysm.start()
    ours = ask_all(sim, requests)

    verdicts, unexplained = Counter(), []
    for request, *answers in zip(requests, theirs, ours, strict=True):
        their, our = (without(answer, FREE.get(request.attribute, ())) for answer in answers)
        case = Case(request, their, our, partitioned, switch_lids, lids[guids[-1]])
        explained = (name for name, explains in DIFFERENCES.items() if explains(case))
        verdict = "same" if their == our else next(explained, None)
        verdicts[verdict] += 1
        if not verdict:
            unexplained.append(case)
    assert not unexplained, f"{len(unexplained)} differ with SEED={SEED}; the first is {unexplained[0]}"
    assert verdicts["same"] > 0.8 * len(requests), verdicts
