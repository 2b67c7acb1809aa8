"""Several subnet managers on one fabric, OpenSM among them."""

import signal

import pytest
from sites import (
    BLUE,
    GREEN,
    LIMITED,
    MASTER,
    OPEN,
    RED,
    STANDBY,
    guid,
    host,
    key_tables,
    keys,
    lines,
    managed_by,
    peers,
    sm_state,
    split,
)

from lab import Host, OpenSM, PolicySM, Snapshot, await_fabric, mads, wait_until

PAIR = split() + peers({0: 10, 7: 5})


@pytest.fixture
def pair(sim):
    master = PolicySM(sim, host(0), policy=PAIR + "  takeover_after: 2s\n").start()
    return master, PolicySM(sim, host(7), policy=master.policy.read_text()).start(until="STANDBY")


@pytest.mark.parametrize("end", ["SIGKILL", "SIGTERM", "SIGSTOP"])
def test_a_standby_writes_nothing_and_then_takes_the_fabric_as_it_is(sim, pair, end):
    master, standby = pair
    with Host(sim, host(1)) as sender, Host(sim, host(3)) as receiver:
        (_, mlid), _ = sender.join_broadcast(RED), receiver.join_broadcast(RED)
    before = await_fabric(sim, lambda fabric: fabric.multicast_receivers(mlid, fabric.nodes[guid(1)]))
    tables = key_tables(before)
    assert standby.sent("Set") == 0

    if end == "SIGTERM":
        assert master.stop() == 0
        assert master.sent("Set SMInfo") == 1
    elif end == "SIGKILL":
        master.kill()
    else:
        master.program.process.send_signal(signal.SIGSTOP)
    standby.wait_for("SUBNET UP")
    assert managed_by(sim, 7)
    after = Snapshot(sim)
    assert (after.lids(), after.routes_moved(before), key_tables(after)) == (before.lids(), 0, tables)
    assert after.multicast_receivers(mlid, after.nodes[guid(1)]) == {host(3): 1}


def join_solicited(sim, n):
    """Host n makes its own solicited-node group. Returns the MLID."""
    with Host(sim, host(n)) as client:
        member = mads.mc_member(f"ff12:601b:8010::1:ff00:{n}", client.gid, pkey=RED)
        status, (reply,) = client.sa(mads.SET, mads.MC_MEMBER_RECORD, mads.IPOIB_JOIN_MASK, member)
    assert status == 0
    return mads.number(reply, 36, 2)


def test_solicited_node_groups_share_the_same_mlid_after_a_takeover(sim):
    policy = PAIR + "multicast: {required_components: {create: [mgid, port_gid, join_state]}}\n"
    master = PolicySM(sim, host(0), policy=policy).start()
    mlid = join_solicited(sim, 1)
    standby = PolicySM(sim, host(7), policy=policy).start(until="STANDBY")
    wait_until(lambda: f" {mlid:x}\n" in (standby.state / "ledger").read_text())
    assert master.stop() == 0
    standby.wait_for("SUBNET UP")
    assert join_solicited(sim, 2) == mlid


def test_a_master_that_is_cut_off_is_replaced_and_wins_the_fabric_back(sim, pair):
    _, standby = pair
    sim.unlink(host(0))
    standby.wait_for("SUBNET UP")
    await_fabric(sim, node=host(7))
    sim.relink(host(0))
    wait_until(lambda: (sm_state(sim, 0), sm_state(sim, 7)) == (MASTER, STANDBY) and managed_by(sim, 0))
    await_fabric(sim)


def test_two_subnets_merge_under_the_better_manager(sim):
    cables = [("leaf000", 4), ("leaf001", 4), ("leaf002", 3), ("leaf003", 3)]
    for cable in cables:
        sim.unlink(*cable)
    for n in 0, 7:
        PolicySM(sim, host(n), policy=PAIR).start()
    for cable in cables:
        sim.relink(*cable)
    assert len(await_fabric(sim, lambda _: managed_by(sim, 0)).hosts) == 8
    assert sm_state(sim, 7) == STANDBY


def test_priorities_take_effect_on_reload(sim, pair):
    master, standby = pair
    swapped = split() + peers({0: 5, 7: 10})
    assert standby.reload(swapped).returncode == 3
    master.reload(swapped)
    standby.wait_for("SUBNET UP")
    assert sm_state(sim, 0) == STANDBY and managed_by(sim, 7)


def test_a_standby_with_an_older_file_gives_no_revoked_key_back(sim, pair):
    master, standby = pair
    revoked = split(red="1-2") + peers({0: 10, 7: 5})
    assert master.reload(revoked).returncode == 0
    master.kill()
    standby.wait_for("SUBNET UP")
    assert keys(sim, 3) == {LIMITED}
    with Host(sim, host(3)) as client:
        assert not client.has_path(guid(2))
    assert standby.reload(revoked.replace("4-6", "3-6")).returncode == 0
    assert keys(sim, 3) == {LIMITED, BLUE}


@pytest.mark.parametrize("cables", [[(host(0), 1)], [("leaf000", 3), ("leaf000", 4)]], ids=["its own", "its leaf's"])
def test_a_master_that_returns_with_an_older_file_gives_no_revoked_key_back(sim, pair, cables):
    master, standby = pair
    for cable in cables:
        sim.unlink(*cable)
    standby.wait_for("SUBNET UP")
    standby.reload(split(blue="4-5") + peers({0: 10, 7: 5}))
    logged = len(master.log())
    for cable in cables:
        sim.relink(*cable)
    master.wait_for("SUBNET UP", after=logged)
    assert keys(sim, 6) == {LIMITED} and managed_by(sim, 0)


def test_a_newer_partition_keeps_its_broadcast_group_under_an_older_file(sim, pair):
    master, standby = pair
    green = '  green: {pkey: 0x30, ipoib: true, full: [{hosts: "node0000[1-2]"}]}\n'
    assert master.reload(split() + green + peers({0: 10, 7: 5})).returncode == 0
    with Host(sim, host(1)) as client:
        _, mlid = client.join_broadcast(GREEN)
    wait_until(lambda: "ff12401b8030" in (standby.state / "ledger").read_text())
    master.kill()
    standby.wait_for("SUBNET UP")
    with Host(sim, host(1)) as client:
        assert client.join_broadcast(GREEN) == (0, mlid)


def test_a_first_run_applies_its_policy_where_opensm_ran_open_on_a_peers_host(sim):
    OpenSM(sim, host(7)).start().stop()
    PolicySM(sim, host(0), policy=PAIR).start()
    assert keys(sim, 1) == {LIMITED, RED}


def test_a_standby_refuses_a_vendors_set_and_logs_it_once(sim, pair):
    _, standby = pair
    route = Snapshot(sim, "leaf003").nodes[guid(7)].route
    with Host(sim, "leaf003") as switch:
        assert [switch.set(route, 0xFF02, 0, b"") for _ in range(5)] == [0x000C] * 5
    standby.wait_for("(?i:0xff02)")
    assert len(lines(standby, "(?i:0xff02)")) == 1
    assert sm_state(sim, 7) == STANDBY


@pytest.mark.parametrize("end", ["SIGKILL", "SIGTERM"])
def test_a_stray_opensm_is_not_handed_an_isolated_fabric(sim, pair, end):
    master, standby = pair
    stray = OpenSM(sim, host(5), priority=15).start(until="STANDBY")
    master.wait_for("node00005")
    assert master.sent("Set SMInfo") == 0 and managed_by(sim, 0)
    master.kill() if end == "SIGKILL" else master.stop()
    standby.wait_for("SUBNET UP")
    assert managed_by(sim, 7) and keys(sim, 1) == {LIMITED, RED}
    assert sm_state(sim, 5) != MASTER and stray.sent("Set PKey") == 0


def test_sigterm_does_not_hand_an_isolated_fabric_to_a_stray_either(sim):
    sm = PolicySM(sim, policy=split()).start()
    OpenSM(sim, host(5), priority=15).start(until="STANDBY")
    sm.wait_for("node00005")
    assert sm.stop() == 0
    assert sm.sent("Set SMInfo") == 0


def test_it_stands_by_for_opensm_and_takes_over_when_that_dies(sim):
    opensm = OpenSM(sim, host(0), priority=10).start()
    before = Snapshot(sim)
    sm = PolicySM(sim, host(7), priority=5).start(until="STANDBY")
    assert sm.sent("Set") == 0
    opensm.kill()
    sm.wait_for("SUBNET UP")
    assert managed_by(sim, 7) and await_fabric(sim).lids() == before.lids()


def test_opensm_hands_over_to_it_and_gets_the_fabric_back_at_sigterm(sim):
    opensm = OpenSM(sim, host(0), priority=5).start()
    before = Snapshot(sim)
    sm = PolicySM(sim, host(7), priority=10).start()
    assert sm_state(sim, 0) == STANDBY and managed_by(sim, 7)
    logged = len(opensm.log())
    assert sm.stop() == 0
    opensm.wait_for("SUBNET UP", after=logged)
    assert await_fabric(sim, lambda _: managed_by(sim, 0)).lids() == before.lids()


@pytest.mark.parametrize("policy", [OPEN, split() + peers({0: 5, 7: 10})], ids=["open fabric", "peer"])
def test_it_hands_over_to_a_better_opensm(sim, policy):
    sm = PolicySM(sim, host(0), policy=policy).start()
    OpenSM(sim, host(7), priority=10).start(until="MASTER")
    sm.wait_for("STANDBY")
    wait_until(lambda: managed_by(sim, 7))
