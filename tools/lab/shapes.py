"""Synthetic fabrics in ibnetdiscover's format, which ibsim loads.

    fattree2 RADIX [LEAVES]     two levels: 36 gives 648 hosts, 64 gives 2,048
    fattree3 RADIX [PODS]       three levels: 36 gives 11,664 hosts
    torus X Y Z HOSTS           HOSTS per switch; a size of 1 drops that dimension
    dragonfly A H HOSTS         A switches a group, H global links a switch
    random SWITCHES DEGREE HOSTS SEED

Host n is described as "node0000n HCA-1" and is the n-th Ca of the file. Links are 4x EDR.
"""

import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

SWITCH_GUID, HOST_GUID = 0x0002C90000100000, 0x0002C90300100000


def host_name(n: int) -> str:
    return f"node{n:05d} HCA-1"


def host_guid(n: int) -> int:
    """The port GUID of host n."""
    return HOST_GUID + 4 * n + 1


@dataclass(eq=False)
class Device:
    is_switch: bool
    guid: int
    desc: str
    links: list[tuple["Device", int, str]] = field(default_factory=list)  # by port, from 1: peer, its port, speed

    @property
    def id(self) -> str:
        return f"{'S' if self.is_switch else 'H'}-{self.guid:016x}"

    def _end(self, port: int) -> str:
        return f"[{port}]" if self.is_switch else f"[{port}]({self.guid + port:x}) "

    def text(self) -> str:
        heading = f'{len(self.links)} "{self.id}"\t\t# "{self.desc}"'
        if self.is_switch:
            lines = [f"switchguid={self.guid:#x}({self.guid:x})", f"Switch\t{heading} enhanced port 0 lid 0 lmc 0"]
        else:
            lines = [f"caguid={self.guid:#x}", f"Ca\t{heading}"]
        lid = "" if self.is_switch else "lid 0 lmc 0 "
        for port, (peer, peer_port, speed) in enumerate(self.links, 1):
            lines.append(f'{self._end(port)}\t"{peer.id}"{peer._end(peer_port)}\t\t# {lid}"{peer.desc}" lid 0 {speed}')
        return "\n".join(lines) + "\n\n"


class Fabric:
    def __init__(self) -> None:
        self.switches: list[Device] = []
        self.hosts: list[Device] = []

    def switch(self, desc: str, hosts: int = 0) -> Device:
        switch = Device(True, SWITCH_GUID + len(self.switches), desc)
        self.switches.append(switch)
        for _ in range(hosts):
            self.host(switch)
        return switch

    def host(self, switch: Device, desc: str = "", speed: str = "4xEDR") -> Device:
        n = len(self.hosts)
        host = Device(False, host_guid(n) - 1, desc or host_name(n))
        self.hosts.append(host)
        self.link(host, switch, speed)
        return host

    def link(self, a: Device, b: Device, speed: str = "4xEDR") -> None:
        a.links.append((b, len(b.links) + 1, speed))
        b.links.append((a, len(a.links), speed))

    def text(self) -> str:
        return "".join(device.text() for device in self.hosts + self.switches)


def fattree2(radix: int, leaves: int = 0) -> Fabric:
    fabric, half = Fabric(), radix // 2
    lower = [fabric.switch(f"leaf{i:03d}", half) for i in range(leaves or radix)]
    upper = [fabric.switch(f"spine{i:03d}") for i in range(half)]
    for leaf, spine in itertools.product(lower, upper):
        fabric.link(leaf, spine)
    return fabric


def fattree3(radix: int, pods: int = 0) -> Fabric:
    fabric, half = Fabric(), radix // 2
    cores = [fabric.switch(f"core{i:03d}") for i in range(half * half)]
    for pod in range(pods or radix):
        lower = [fabric.switch(f"pod{pod:02d}-leaf{i:02d}", half) for i in range(half)]
        upper = [fabric.switch(f"pod{pod:02d}-spine{i:02d}") for i in range(half)]
        for leaf, spine in itertools.product(lower, upper):
            fabric.link(leaf, spine)
        for i, core in enumerate(cores):
            fabric.link(upper[i // half], core)
    return fabric


def torus(x: int, y: int, z: int, hosts: int) -> Fabric:
    fabric, size = Fabric(), (x, y, z)
    at = {p: fabric.switch("sw-{}-{}-{}".format(*p), hosts) for p in itertools.product(*map(range, size))}
    for p, dimension in itertools.product(at, range(3)):
        if size[dimension] > 2 or p[dimension] + 1 < size[dimension]:
            fabric.link(at[p], at[tuple((c + (d == dimension)) % size[d] for d, c in enumerate(p))])
    return fabric


def dragonfly(a: int, h: int, hosts: int) -> Fabric:
    fabric = Fabric()
    groups = [[fabric.switch(f"g{g:02d}-sw{i:02d}", hosts) for i in range(a)] for g in range(a * h + 1)]
    for group in groups:
        for pair in itertools.combinations(group, 2):
            fabric.link(*pair)
    for i, j in itertools.combinations(range(len(groups)), 2):
        fabric.link(groups[i][(j - 1) // h], groups[j][i // h])
    return fabric


def random_graph(switches: int, degree: int, hosts: int, seed: int) -> Fabric:
    fabric, rng = Fabric(), random.Random(seed)
    nodes = [fabric.switch(f"sw{i:03d}", hosts) for i in range(switches)]
    for i in range(1, switches):
        fabric.link(nodes[i], nodes[rng.randrange(max(0, i - 3), i)])
    for _ in range(switches * (degree - 2) // 2):
        a, b = rng.sample(nodes, 2)
        fabric.link(a, b)
    return fabric


SHAPES: dict[str, Callable[..., Fabric]] = {
    "fattree2": fattree2,
    "fattree3": fattree3,
    "torus": torus,
    "dragonfly": dragonfly,
    "random": random_graph,
}


def load(fabric: str) -> str:
    """The text of a shape, such as "fattree3 24", or of a topology file."""
    shape, *sizes = fabric.split()
    return SHAPES[shape](*map(int, sizes)).text() if shape in SHAPES else Path(fabric).read_text()
