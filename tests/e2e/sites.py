"""Policies, and looks at the fabric, that the tests of the daemon share. They fit the `sim` fixture's fabric."""

import re

from lab import Host, Snapshot, mads, shapes

host, guid = shapes.host_name, shapes.host_guid
FULL, LIMITED = 0xFFFF, 0x7FFF  # the default partition's keys
RED, BLUE, GREEN = 0x8010, 0x8020, 0x8030
DISCOVERING, STANDBY, MASTER = 1, 2, 3

OPEN = "version: 1\npartitions:\n  default: {pkey: 0x7fff, ipoib: true, full: [all]}\n"


def split(red="1-3", blue="4-6"):
    """Two partitions of hosts, by number. More partitions, and then more sections, can be appended."""
    return (
        "version: 1\npartitions:\n"
        f'  red: {{pkey: 0x10, ipoib: true, full: [{{hosts: "node0000[{red}]"}}]}}\n'
        f'  blue: {{pkey: 0x20, ipoib: true, full: [{{hosts: "node0000[{blue}]"}}]}}\n'
    )


def peers(priorities):
    """An `sm` section, from the priority of each host's SM."""
    entries = (f"{{ports: [{guid(n):#018x}], priority: {priority}}}" for n, priority in priorities.items())
    return f"sm:\n  peers: [{', '.join(entries)}]\n"


def keys(sim, n):
    """The keys that host n holds."""
    fabric = Snapshot(sim, host(n))
    return fabric.keys(fabric.nodes[guid(n)])


def key_tables(fabric):
    return {node.guid: (fabric.pkeys(node), fabric.pkeys(*node.uplink)) for node in fabric.hosts}


def sm_state(sim, n):
    """What the SM on host n says in SMInfo."""
    with Host(sim, host(n)) as client:
        info = client.smp((), mads.SM_INFO)
    return info[20] & 15 if info else None


def managed_by(sim, n):
    """Whether every host looks to host n for its SA, and the SA answers."""
    fabric = Snapshot(sim)
    with Host(sim) as client:
        ports = client.smps((node.route, mads.PORT_INFO, node.entry_port) for node in fabric.hosts)
        if {mads.number(port, 18, 2) for port in ports} != {fabric.nodes[guid(n)].lid}:
            return False
        try:
            return client.sa(mads.GET, mads.CLASS_PORT_INFO, 0, seconds=0.2)[0] == 0
        except TimeoutError:
            return False


def lines(manager, pattern):
    return re.findall(f"(?m)^.*(?:{pattern}).*$", manager.log())
