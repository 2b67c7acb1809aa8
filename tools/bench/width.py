"""Rarer and larger work: a lost switch, hosts that boot together, each SA record, many groups and partitions."""

import itertools
import time

from lab import Host, Node, OpenSM, mads

from .trial import FIRST_PKEY, LONGEST, Figures, Results, Trial

BOOTING, GROUPS, GROUPS_PER_HOST, PARTITIONS, KEYS_PER_HOST, REPEATS = 1000, 10000, 100, 5000, 60, 50
CREATE_MASK, SA_KEY = 0x130C7, 1
# Name, attribute, whether a switch rather than a host has it, and whether to time the whole table too.
RECORDS = [
    ("Node", 0x11, False, True),
    ("PortInfo", 0x12, False, True),
    ("SL2VL", 0x13, False, False),
    ("SwitchInfo", 0x14, True, True),
    ("LFT", 0x15, True, False),
    ("MFT", 0x17, True, False),
    ("SMInfo", 0x18, False, True),
    ("Link", 0x20, True, True),
    ("GUIDInfo", 0x30, False, False),
    ("PKeyTable", 0x33, False, False),
    ("VLArb", 0x36, False, False),
]
TABLES = [("Service", 0x31), ("MCMember", 0x38), ("InformInfo", 0xF3)]


def records(trial: Trial) -> Results:
    with Host(trial.sim) as host:

        def ask(attribute: int, mask: int, record: bytes, repeats: int, method: int = mads.GET_TABLE) -> float:
            requests = [mads.sa_mad(method, attribute, mask, record, key=SA_KEY)] * repeats
            start = time.monotonic()
            host.exchange(requests, host.sm_lid, 1, window=1, seconds=LONGEST)
            return (time.monotonic() - start) / repeats * 1e3

        for name, attribute, of_switch, whole in RECORDS:
            node = (trial.fabric.switches if of_switch else trial.fabric.hosts)[-1]
            figures = {"ms for one LID": ask(attribute, 1, node.lid.to_bytes(2, "big"), REPEATS)}
            yield f"{name} records", figures | ({"ms for all": ask(attribute, 0, b"", 1)} if whole else {})
        for name, attribute in TABLES:
            yield f"{name} records", {"ms for all": ask(attribute, 0, b"", REPEATS)}
        yield "ClassPortInfo", {"ms": ask(mads.CLASS_PORT_INFO, 0, b"", REPEATS, mads.GET)}
        gids = host.gid + b"".join(mads.gid(node.guid) for node in trial.hosts[-4:])
        one_to_four = bytes(15) + bytes((1, 4)) + bytes(7) + gids
        yield "MultiPath records", {"ms to four ports": ask(0x3A, 3 << 19, one_to_four, REPEATS, mads.GET_MULTI)}
        yield "Path records", {"ms from one port": ask(mads.PATH_RECORD, 1 << 3, bytes(24) + host.gid, 1)}


def switch_lost(trial: Trial) -> Results:
    """The busiest of those with the fewest hosts, but not the manager's own."""

    def rank(switch: Node) -> tuple[int, int]:
        hosts = sum(not peer.is_switch for peer, _ in switch.peers.values())
        return hosts, -sum(trial.routes.load[switch, port] for port in switch.peers)

    switch = min(trial.fabric.switches[1:], key=rank)
    yield "A switch lost", trial.event(lambda: trial.sim.unlink(switch.id), "Set LFT") | trial.look()
    returned = trial.event(lambda: trial.sim.relink(switch.id), "Set", lambda: trial.is_active(switch))
    yield "The switch returns", returned | trial.look()


def booting(trial: Trial) -> Results:
    """ibsim's Clear pulls a host's cable and wipes its port, as a reboot does."""
    sim, hosts = trial.sim, trial.fabric.hosts[1:][-BOOTING:]

    def command(verb: str) -> None:
        # A few at a time: ibsim serves no client during a script, and deadlocks if many traps pile up meanwhile.
        for first in range(0, len(hosts), 4):
            sim.console(*(f"{verb} {sim.end(host.id, host.entry_port)}" for host in hosts[first : first + 4]))

    trial.event(lambda: command("Clear"), "Set")
    booted = trial.event(lambda: command("ReLink"), "Set", lambda: trial.is_active(hosts[-1]))
    yield f"{len(hosts):,} hosts boot at once", booted | {"sound": trial.look()["sound"]}


def groups(trial: Trial) -> Figures:
    """IPv6 solicited-node groups, the only kind of which so many fit ibsim's 1,024 MLIDs."""
    statuses: list[int] = []

    def create_all() -> None:
        for first, node in zip(range(0, GROUPS, GROUPS_PER_HOST), itertools.cycle(trial.hosts)):
            with Host(trial.sim, node.id) as host:
                mgids = (f"ff12:601b:ffff::1:ff00:{n:x}" for n in range(first, first + GROUPS_PER_HOST))
                members = (mads.mc_member(mgid, host.gid, qkey=0x0B1B, pkey=0xFFFF) for mgid in mgids)
                requests = (mads.sa_mad(mads.SET, mads.MC_MEMBER_RECORD, CREATE_MASK, member) for member in members)
                statuses.extend(map(mads.status, host.exchange(requests, host.sm_lid, 1, seconds=LONGEST)))

    return trial.event(create_all, "Set MFT") | {"failed": sum(map(bool, statuses))}


def partitions(trial: Trial) -> Results:
    """Each has up to eight hosts. A small fabric gets as many as its P_Key tables hold."""
    guids = [host.guid for host in trial.hosts]
    count = min(PARTITIONS, len(guids) * KEYS_PER_HOST // 2)
    size, dealer = min(8, len(guids) * KEYS_PER_HOST // count), itertools.cycle(guids)
    trial.tenants = {FIRST_PKEY + p: list(itertools.islice(dealer, size)) for p in range(count)}
    yield f"Reload to {count:,} partitions", trial.reload(ipoib=False)
    trial.tenants[FIRST_PKEY + 1].append(trial.tenants[FIRST_PKEY].pop())
    yield "Reload that moves one host there", trial.reload(ipoib=False) | {"peak MiB": trial.sm.program.peak_mib()}


def run(trial: Trial) -> Results:
    trial.start(*(["--consolidate_ipv6_snm_req"] if isinstance(trial.sm, OpenSM) else []))
    trial.look()
    yield from records(trial)
    yield from switch_lost(trial)
    yield from booting(trial)
    yield f"{GROUPS:,} groups created", groups(trial)
    yield from partitions(trial)
