"""Read a fabric's programmed state back by directed-route SMPs, and judge it."""

import graphlib
import struct
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from . import mads
from .host import Host
from .mads import Route, number
from .sim import PATIENCE, Sim, wait_until

DOWN, INIT, ARMED, ACTIVE = 1, 2, 3, 4


@dataclass(eq=False)
class Node:
    """A switch, or one port of an adapter."""

    guid: int
    id: str  # what ibsim calls it, in a topology that ibnetdiscover wrote
    route: Route
    is_switch: bool
    ports: int
    entry_port: int
    pkey_slots: int
    desc: str = ""
    lid: int = 0
    lmc: int = 0
    lft: bytes = field(default=b"", repr=False)
    states: dict[int, int] = field(default_factory=dict, repr=False)  # of the ports that are not Down
    peers: dict[int, tuple["Node", int]] = field(default_factory=dict, repr=False)

    @property
    def lids(self) -> range:
        return range(self.lid, self.lid + (1 << self.lmc))

    @property
    def uplink(self) -> tuple["Node", int]:
        """The switch and port that an adapter is cabled to."""
        return self.peers[self.entry_port]


Link = tuple[Node, int]  # one direction of a cable, by the port that it leaves


@dataclass
class Routes:
    inactive_ports: int = 0
    lid_faults: int = 0  # ports with no LID, or with another port's
    unreachable: int = 0  # (switch, LID) pairs whose packets do not arrive
    credit_loop: bool = False  # among host-to-host paths, all on one VL
    max_link_load: int = 0  # host-to-host paths on the busiest link between switches
    mean_hops: float = 0  # links between switches on a host-to-host path
    load: Counter[Link] = field(default_factory=Counter, repr=False)

    @property
    def sound(self) -> bool:
        return not (self.inactive_ports or self.lid_faults or self.unreachable or self.credit_loop)


class Snapshot:
    """Nodes, links, LIDs and routes as they were when it was taken. P_Keys and trees are read when asked for."""

    def __init__(self, sim: Sim, node: str = "") -> None:
        self._sim, self._origin = sim, node
        self.nodes: dict[int, Node] = {}
        with Host(sim, node) as host:
            level = [self._node((), host.smp((), mads.NODE_INFO))]
            while level:
                level = self._explore(host, level)
            self.switches = [n for n in self.nodes.values() if n.is_switch]
            self.hosts = [n for n in self.nodes.values() if not n.is_switch]
            for switch in self.switches:
                top = number(host.smp(switch.route, mads.SWITCH_INFO), 6, 2)
                blocks = host.smps((switch.route, mads.LFT, block) for block in range(top // 64 + 1))
                switch.lft = b"".join(block or b"\xff" * 64 for block in blocks)[: top + 1]

    def _node(self, route: Route, info: bytes) -> Node:
        is_switch = info[2] == 2
        node_id = f"{'S' if is_switch else 'H'}-{info[12:20].hex()}"
        node = Node(number(info, 20, 8), node_id, route, is_switch, info[3], info[36], number(info, 28, 2))
        return self.nodes.setdefault(node.guid, node)

    def _explore(self, host: Host, level: list[Node]) -> list[Node]:
        for node, desc in zip(level, host.smps((n.route, mads.NODE_DESC, 0) for n in level)):
            node.desc = desc.partition(b"\0")[0].decode(errors="replace")
        ports = [(n, p) for n in level for p in (range(n.ports + 1) if n.is_switch else [n.entry_port])]
        for (node, port), info in zip(ports, host.smps((n.route, mads.PORT_INFO, p) for n, p in ports)):
            if info and (port == 0 or not node.is_switch):
                node.lid, node.lmc = number(info, 16, 2), info[34] & 7
            if info and port and info[32] & 15 > DOWN:
                node.states[port] = info[32] & 15
        exits = [(n, p) for n in level if n.is_switch or not n.route for p in n.states if p not in n.peers]
        known = len(self.nodes)
        for (node, port), info in zip(exits, host.smps(((*n.route, p), mads.NODE_INFO, 0) for n, p in exits)):
            if info:
                peer = self._node((*node.route, port), info)
                node.peers[port], peer.peers[info[36]] = (peer, info[36]), (node, port)
        return list(self.nodes.values())[known:]

    def named(self, desc: str) -> Node:
        return {node.desc: node for node in self.nodes.values()}[desc]

    def lids(self) -> dict[int, int]:
        return {guid: node.lid for guid, node in self.nodes.items()}

    def routes_moved(self, before: "Snapshot") -> int:
        """Forwarding entries that differ, on the switches that both saw."""
        pairs = ((s.lft, before.nodes[s.guid].lft) for s in self.switches if s.guid in before.nodes)
        return sum(a != b for new, old in pairs if new != old for a, b in zip(new, old))

    def pkeys(self, node: Node, port: int = 0) -> list[int]:
        """The P_Key table of an end port, or of a switch's external port, slot by slot."""
        blocks = range(2 if port else (node.pkey_slots + 31) // 32)
        with Host(self._sim, self._origin) as host:
            raw = b"".join(host.smps((node.route, mads.PKEY_TABLE, port << 16 | block) for block in blocks))
        return list(struct.unpack(f">{len(raw) // 2}H", raw))

    def keys(self, node: Node, port: int = 0) -> set[int]:
        """The keys in that table, with their membership bits."""
        return {key for key in self.pkeys(node, port) if key & 0x7FFF}

    def multicast_receivers(self, mlid: int, sender: Node) -> Counter[str]:
        """How many copies of one multicast packet each host gets."""
        copies: Counter[str] = Counter()
        block, slot = divmod(mlid - 0xC000, 32)
        arrivals = list(sender.peers.values())
        with Host(self._sim, self._origin) as host:
            for node, in_port in arrivals:
                if len(arrivals) > 4 * len(self.nodes):
                    raise ValueError(f"MLID {mlid:#x} loops")
                if not node.is_switch:
                    copies[node.desc] += 1
                    continue
                masks = host.smps((node.route, mads.MFT, p << 28 | block) for p in range(node.ports // 16 + 1))
                bits = sum(number(mask, 2 * slot, 2) << 16 * position for position, mask in enumerate(masks))
                arrivals += [peer for port, peer in node.peers.items() if bits >> port & 1 and port != in_port]
        return copies

    def routes(self) -> Routes:
        nodes = self.nodes.values()
        owners = Counter(lid for node in nodes for lid in node.lids)
        found = Routes(
            inactive_ports=sum(node.states.get(port) != ACTIVE for node in nodes for port in node.peers),
            lid_faults=sum(not node.lid or any(owners[lid] > 1 for lid in node.lids) for node in nodes),
        )
        senders = {s: sum(not peer.is_switch for peer, _ in s.peers.values()) for s in self.switches}
        waits_for: dict[Link, set[Link]] = {}
        for target, lid in ((node, lid) for node in nodes for lid in node.lids):
            order, toward = self._tree(target, lid)
            found.unreachable += len(self.switches) - len(order)
            if target.is_switch:
                continue
            paths = dict(senders)
            for switch in reversed(order[1:]):
                if paths[switch]:
                    link, after = (switch, switch.lft[lid]), toward[switch]
                    paths[after] += paths[switch]
                    found.load[link] += paths[switch]
                    waits_for.setdefault(link, set()).add((after, after.lft[lid]))
        try:
            graphlib.TopologicalSorter(waits_for).prepare()
        except graphlib.CycleError:
            found.credit_loop = True
        found.max_link_load = max(found.load.values(), default=0)
        pairs = (len(self.hosts) - 1) * sum(len(host.lids) for host in self.hosts)
        found.mean_hops = round(found.load.total() / max(1, pairs), 3)
        return found

    def _tree(self, target: Node, lid: int) -> tuple[list[Node], dict[Node, Node]]:
        """The switches whose packets for the LID reach the target, nearest first, and each one's next hop."""
        order: list[Node] = []
        toward: dict[Node, Node] = {}
        feeders: dict[Node, list[Node]] = {}
        for switch in self.switches:
            port = switch.lft[lid] if lid < len(switch.lft) else 255
            after = switch if port == 0 else switch.peers.get(port, (None, 0))[0]
            if after is target and (switch is target or not target.is_switch):
                order.append(switch)
            elif after and after is not switch:
                toward[switch] = after
                feeders.setdefault(after, []).append(switch)
        for switch in order:
            order += feeders.get(switch, [])
        return order, toward


def await_fabric(
    sim: Sim, condition: Callable[[Snapshot], object] = bool, node: str = "", seconds: float = PATIENCE
) -> Snapshot:
    """The fabric as seen from a node, once its routes are sound and the condition holds."""
    seen: list[Snapshot] = []

    def holds() -> object:
        seen[:] = [Snapshot(sim, node)]
        return seen[0].routes().sound and condition(seen[0])

    try:
        wait_until(holds, seconds, "the fabric is as expected")
    except TimeoutError as error:
        error.add_note(f"{len(seen[0].hosts)} hosts, {len(seen[0].switches)} switches, {seen[0].routes()}")
        raise
    return seen[0]
