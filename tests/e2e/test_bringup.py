"""From a cold fabric to SUBNET UP."""

import re
import struct
from pathlib import Path

import pytest
from sites import BLUE, FULL, LIMITED, OPEN, RED, guid, host, keys, lines, split

from lab import Host, OpenSM, PolicySM, Snapshot, mads, paths, shapes

SHAPES = ["fattree2 8", "fattree3 4", "torus 7 1 1 1", "torus 3 3 3 1", "dragonfly 3 1 2", "random 16 4 2 1"]


@pytest.mark.parametrize("on_switch", [False, True], ids=["adapter", "switch"])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_comes_up_sound(simulate, shape, on_switch):
    sim = simulate(shape)
    cold = Snapshot(sim)
    sm = PolicySM(sim, cold.switches[-1].id if on_switch else "").start()
    fabric = Snapshot(sim)
    assert fabric.routes().sound
    assert fabric.nodes.keys() == cold.nodes.keys()
    assert sm.log().index("MASTER") < sm.log().index("SUBNET UP")
    with Host(sim, fabric.hosts[-1].id) as client:
        assert client.has_path(fabric.hosts[0].guid)
        assert client.join_broadcast()[0] == 0
    assert sm.stop() == 0


def test_two_adapters_on_one_cable_come_up(simulate):
    pair = shapes.Fabric()
    pair.hosts.append(shapes.Device(False, guid(0) - 1, host(0)))
    pair.host(pair.hosts[0])
    sim = simulate(pair)
    PolicySM(sim).start()
    assert Snapshot(sim).routes().sound
    with Host(sim, host(1)) as client:
        assert client.has_path(guid(0))


def test_a_fat_tree_gets_shortest_and_even_routes(simulate):
    sim = simulate("fattree3 6")
    PolicySM(sim).start()
    routes = Snapshot(sim).routes()
    assert routes.max_link_load == 54 - 3  # a leaf's three hosts, to all others, over its three uplinks
    assert routes.mean_hops == round((6 * 2 + 45 * 4) / 53, 3)


def test_the_stock_tools_agree_with_the_policy(sim):
    PolicySM(sim, policy=split() + "sm: {priority: 9}\n").start()
    fabric = Snapshot(sim)
    lid = [fabric.nodes[guid(n)].lid for n in range(8)]

    discovered = dict(re.findall(r'"(node\d+ HCA-1)" lid (\d+)', sim.tool("ibnetdiscover")))
    assert discovered == {host(n): str(lid[n]) for n in range(8)}
    links = sim.tool("iblinkinfo")
    assert (links.count("Active"), links.count("Init"), links.count("Armed")) == (32, 0, 0)
    assert "14 valid lids dumped" in sim.tool("ibroute", fabric.named("spine001").lid)
    hops = re.findall(r'-> .*"([a-z]+)', sim.tool("ibtracert", lid[1], lid[7]))
    assert hops == ["leaf", "spine", "leaf", "node"]
    assert re.search(rf"sm lid {lid[0]} sm guid {guid(0):#x},.* priority 9 state 3", sim.tool("sminfo", host=host(5)))

    assert "0: 0x7fff 0x8010 0x0000" in sim.tool("smpquery", "pkeys", lid[1])
    assert "0: 0x7fff 0x0000" in sim.tool("smpquery", "pkeys", lid[7])
    leaf, port = fabric.nodes[guid(4)].uplink
    assert set(re.findall(r"0x[78]\w+", sim.tool("smpquery", "pkeys", leaf.lid, port))) == {"0x7fff", "0x8020"}

    assert set(re.findall(r"node\d+", sim.tool("saquery", "NR", host=host(1)))) == {f"node0000{n}" for n in range(4)}
    assert re.search(r"pkey\.+0x8010", sim.tool("saquery", "--src-to-dst", f"{lid[1]}:{lid[2]}", host=host(1)))
    assert "PathRecord" not in sim.tool("saquery", "--src-to-dst", f"{lid[1]}:{lid[4]}", host=host(1))
    groups = sim.tool("saquery", "MCMR", host=host(4))
    assert mads.broadcast_mgid(BLUE) in groups and mads.broadcast_mgid(RED) not in groups


def preset_lids(sim, lids):
    sim.console(*(f"Baselid {sim.end(host(n), 1)} {lid}" for n, lid in lids.items()))


def test_lids_are_kept_and_clashes_settled(sim):
    preset_lids(sim, {1: 700, 2: 1, 3: 55, 4: 55})
    PolicySM(sim).start()
    fabric = Snapshot(sim)
    lids = fabric.lids()
    assert fabric.routes().sound
    assert (lids[guid(1)], lids[guid(2)]) == (700, 1)
    assert [lids[guid(3)], lids[guid(4)]].count(55) == 1


def test_lmc_gives_each_host_an_aligned_range_and_several_routes(sim):
    preset_lids(sim, {1: 64, 2: 71})
    PolicySM(sim, policy=OPEN + "subnet: {lmc: 2}\n").start()
    fabric = Snapshot(sim)
    assert fabric.routes().sound
    assert all(node.lmc == 2 and node.lid % 4 == 0 for node in fabric.hosts)
    assert fabric.nodes[guid(1)].lid == 64
    assert {fabric.named("leaf000").lft[lid] for lid in fabric.nodes[guid(7)].lids} == {3, 4}


def test_once_configures_saves_and_exits(sim):
    sm = PolicySM(sim, policy=split())
    sm.launch("--once")
    assert sm.program.wait() == 0
    before = Snapshot(sim)
    assert before.routes().sound
    assert keys(sim, 1) == {LIMITED, RED}

    # A power cut: only the state directory remembers the LIDs. With a host absent, fresh ones would differ.
    sim.console(*(f"{verb} {sim.end(node.id)}" for node in before.nodes.values() for verb in ("Clear", "ReLink")))
    sim.unlink(host(1))
    sm.launch("--once")
    assert sm.program.wait() == 0
    assert Snapshot(sim).lids() == {port: lid for port, lid in before.lids().items() if port != guid(1)}


def test_keys_that_are_on_a_port_keep_their_index(sim):
    with Host(sim, host(1)) as client:
        client.set((), mads.PKEY_TABLE, 0, struct.pack(">6H", FULL, 0x8077, 0, 0, 0, RED & 0x7FFF))
    PolicySM(sim, policy=split()).start()
    fabric = Snapshot(sim)
    assert fabric.pkeys(fabric.nodes[guid(1)])[:7] == [LIMITED, 0, 0, 0, 0, RED, 0]


@pytest.mark.skipif(any(Path("/etc/policysm").glob("*")), reason="/etc/policysm holds a policy")
class TestBuiltInPolicy:
    @staticmethod
    def launch_without_policy(sm):
        sm.program = sm.sim.start(paths.POLICYSMD, "--state-dir", sm.state, "--socket", sm.socket)
        return sm

    def test_it_serves_a_first_run(self, sim):
        sm = self.launch_without_policy(PolicySM(sim))
        sm.wait_for("SUBNET UP")
        assert lines(sm, "built-in")
        assert keys(sim, 5) == {FULL}
        with Host(sim, host(5)) as client:
            assert client.join_broadcast()[0] == 0

    def test_it_never_opens_a_fabric_that_has_partitions(self, sim):
        opensm = OpenSM(sim)
        opensm.configure({0x10: [guid(5)]})
        opensm.start().kill()
        sm = self.launch_without_policy(PolicySM(sim))
        assert sm.program.wait() == 1
        assert sm.sent("Set") == 0

    def test_it_never_replaces_a_last_good_policy(self, sim):
        sm = PolicySM(sim, policy=OPEN.replace("full", "limited")).start()
        assert sm.stop() == 0
        self.launch_without_policy(sm).wait_for("SUBNET UP")
        assert keys(sim, 5) == {LIMITED}
