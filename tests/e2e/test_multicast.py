"""Multicast on ibsim: what the SA answers, what the log says, and what the switches then deliver."""

import struct

import pytest

from lab import Host, OpenSM, PolicySM, Snapshot, mads, shapes, wait_until
from lab.shapes import host_name

HEAD = "version: 1\npartitions:\n  default: {pkey: 0x7fff, ipoib: true, full: [all]}\n"
HPC = 0x10
CREATE_MASK = 0x130C7


def hpc(hosts, more=""):
    return HEAD + f"  hpc: {{pkey: {HPC}, ipoib: true, full: [{{hosts: 'node000[{hosts}]'}}], {more}}}\n"


def ask(sim, n, method, mask, mgid, **values):
    with Host(sim, host_name(n)) as host:
        status, (record,) = host.sa(method, mads.MC_MEMBER_RECORD, mask, mads.mc_member(mgid, host.gid, **values))
    return status, record


def join(sim, hosts, mgid=None, pkey=0x7FFF):
    """Return the one MLID that they all get."""
    mgid = mgid or mads.broadcast_mgid(pkey)
    answers = [ask(sim, n, mads.SET, CREATE_MASK, mgid, pkey=0x8000 | pkey, qkey=0xB1B) for n in hosts]
    assert [status for status, _ in answers] == [0] * len(hosts)
    (mlid,) = {mads.number(record, 36, 2) for _, record in answers}
    return mlid


def delivers(sim, mlid, hosts):
    fabric = Snapshot(sim)
    return all(
        fabric.multicast_receivers(mlid, fabric.named(host_name(sender)))
        == {host_name(n): 1 for n in hosts if n != sender}
        for sender in hosts
    )


def await_delivery(sim, mlid, hosts):
    wait_until(lambda: delivers(sim, mlid, hosts), what=f"{hosts} each get one copy")


def values_of(record):
    """Q_Key, and the bytes of MTU, rate and lifetime."""
    return struct.unpack_from(">I2xB3xBB", record, 32)


@pytest.mark.parametrize("shape", ["fattree3 4", "torus 3 3 1 1"])
def test_members_get_one_copy_through_leaves_and_lost_cables(simulate, shape):
    sim = simulate(shape)
    PolicySM(sim).start()
    mlid = join(sim, [1, 2, 5, 8], "ff15::1")
    assert ask(sim, 7, mads.SET, 0x10003, "ff15::1", scope_state=4)[0] == 0
    await_delivery(sim, mlid, [1, 2, 5, 7, 8])
    assert ask(sim, 2, mads.DELETE, 0x10003, "ff15::1")[0] == 0
    await_delivery(sim, mlid, [1, 5, 7, 8])

    leaf, _ = Snapshot(sim).named(host_name(8)).uplink
    with Host(sim) as host:
        mask = mads.number(host.smp(leaf.route, mads.MFT), 2 * (mlid - 0xC000), 2)
    sim.unlink(leaf.desc, next(port for port, (peer, _) in leaf.peers.items() if peer.is_switch and mask >> port & 1))
    await_delivery(sim, mlid, [1, 5, 7, 8])


def test_query_join_and_path_agree_on_the_broadcast_group(sim, sm):
    mgid = mads.broadcast_mgid(0x7FFF)
    for n in 1, 2, 1:
        for method, mask in (mads.GET, 0x8081), (mads.SET, 0x1B0C7):
            status, record = ask(sim, n, method, mask, mgid, pkey=0xFFFF, qkey=0xB1B, scope_state=0x21)
            assert (status, values_of(record)) == (0, (0xB1B, 0x84, 0x83, 0x92))
    with Host(sim, host_name(1)) as host:
        status, (path,) = host.sa(mads.GET, mads.PATH_RECORD, *mads.path_query(record[:16], host.gid))
    assert (status, path[40:42], path[54:57]) == (0, record[36:38], b"\x84\x83\x92")


def test_a_refused_create_names_what_is_missing_until_the_policy_relaxes(sim, sm):
    def create():
        return ask(sim, 3, mads.SET, mads.IPOIB_JOIN_MASK, "ff12:401b:ffff::5", pkey=0xFFFF)

    assert [create()[0] for _ in range(5)] == [0x0600] * 5
    line = sm.wait_for("missing qkey, tclass, sl, flow_label")
    assert all(words in line for words in (host_name(3), "ff12:401b:ffff::5", "required_components.create"))
    assert sm.log().count(line) == 1
    explained = sm.json("explain", "join", "node00003", "ff12:401b:ffff::5", "--mask", "0x10083")
    assert explained["status"] == "0x0600"
    assert explained["reason"] in line

    sm.policy.write_text(HEAD + "multicast: {required_components: {create: [mgid, port_gid, join_state, pkey]}}\n")
    sm.hang_up()
    wait_until(lambda: create()[0] == 0, what="the join succeeds")
    assert values_of(create()[1]) == (0xB1B, 0x84, 0x83, 0x92)


def test_a_reload_beyond_a_members_link_needs_force(simulate):
    fabric = shapes.fattree2(4)
    fabric.host(fabric.switches[0], speed="4xDDR")
    sim = simulate(fabric)
    sm = PolicySM(sim, policy=hpc("01-08")).start()
    mlid = join(sim, [2, 5, 8], pkey=HPC)

    def rate():
        return values_of(ask(sim, 2, mads.GET, 0x1, mads.broadcast_mgid(HPC))[1])[2]

    assert sm.reload(hpc("01-08", "multicast: {rate: 20}")).returncode == 0
    assert rate() == 0x86
    refused = sm.reload(hpc("01-08", "multicast: {rate: 100}"))
    assert refused.returncode == 1
    assert host_name(8) in refused.stderr
    assert host_name(5) not in refused.stderr
    assert rate() == 0x86
    assert delivers(sim, mlid, [2, 5, 8])

    assert sm.reload(None, "--force").returncode == 0
    assert rate() == 0x90
    assert delivers(sim, mlid, [2, 5])
    assert ask(sim, 8, mads.SET, mads.IPOIB_JOIN_MASK, mads.broadcast_mgid(HPC), pkey=0x8000 | HPC)[0] == 0x0200
    assert "partitions.hpc.multicast.rate" in sm.wait_for("its link has rate 20 Gb/s, and the group needs 100 Gb/s")


def test_a_port_that_loses_a_partition_is_off_its_trees_when_reload_returns(sim):
    sm = PolicySM(sim, policy=hpc("01-07")).start()
    inside, everyone = join(sim, [1, 4, 7], pkey=HPC), join(sim, [1, 4, 7])
    await_delivery(sim, inside, [1, 4, 7])
    assert sm.reload(hpc("01-06")).returncode == 0
    assert delivers(sim, inside, [1, 4])
    assert delivers(sim, everyone, [1, 4, 7])
    assert [group["partition"] for group in sm.json("explain", "port", "node00007")["groups"]] == ["default"]


def test_a_restart_moves_no_mlid_and_no_branch(sim):
    sm = PolicySM(sim, policy=hpc("01-07")).start()
    groups = {mgid: join(sim, [1, 4, 7], mgid, HPC) for mgid in (None, "ff15::1", "ff15::2")}
    await_delivery(sim, groups["ff15::2"], [1, 4, 7])
    assert sm.stop() == 0
    sm.start()
    for mgid, mlid in reversed(groups.items()):
        assert join(sim, [4], mgid, HPC) == mlid
        assert delivers(sim, mlid, [1, 4, 7])
    assert sm.sent("Set MFT") == 0


def test_opensms_trees_go_on_delivering(sim):
    opensm, sm = OpenSM(sim), PolicySM(sim, host_name(2))
    tenants = {HPC: [shapes.host_guid(n) for n in (1, 4, 7)]}
    for manager in opensm, sm:
        manager.configure(tenants)
    opensm.start()
    broadcast, other = join(sim, [1, 4, 7], pkey=HPC), join(sim, [1, 7], "ff15::1", HPC)
    await_delivery(sim, other, [1, 7])
    opensm.kill()
    sm.start()
    assert join(sim, [4], pkey=HPC) == broadcast
    assert join(sim, [3], "ff15::2") != other
    assert delivers(sim, broadcast, [1, 4, 7])
    assert delivers(sim, other, [1, 7])
