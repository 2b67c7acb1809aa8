"""Cables and switches that leave and return, restarts, loss, and links that the policy takes out."""

import signal
import struct
import time

import pytest
from sites import LIMITED, OPEN, RED, guid, host, key_tables, keys, lines, split

from lab import Host, PolicySM, Snapshot, await_fabric, mads, wait_until

ACTIVE, DISABLED = 4, 3
QUICK_POLLS = "sm: {poll_interval: 200ms, audit_interval: 1s}\n"


def load(fabric, switch, port):
    return fabric.routes().load[fabric.named(switch), port]


@pytest.mark.parametrize("shape", ["fattree3 4", "torus 4 3 1 2"])
@pytest.mark.parametrize("whole", [False, True], ids=["cable", "switch"])
def test_what_leaves_is_routed_around_and_carries_its_share_on_return(simulate, shape, whole):
    sim = simulate(shape)
    sm = PolicySM(sim).start()
    cold = Snapshot(sim)
    switch = cold.switches[1]
    port = None if whole else max(switch.peers, key=lambda port: cold.routes().load[switch, port])

    sim.unlink(switch.id, port)
    await_fabric(sim)
    sm.wait_for(switch.desc)
    sim.relink(switch.id, port)
    back = await_fabric(sim, lambda fabric: fabric.routes().max_link_load <= 1.1 * cold.routes().max_link_load)
    assert back.lids() == cold.lids()


def test_a_rebooted_switch_gets_its_tables_back(sim):
    PolicySM(sim, policy=split()).start()
    before = Snapshot(sim)
    tables, leaf = key_tables(before), before.named("leaf001")
    with Host(sim) as client:
        client.set(leaf.route, mads.PKEY_TABLE, 1 << 16, struct.pack(">H", 0xFFFF))
        client.set(leaf.route, mads.LFT, 0, b"\xff" * 64)
    sim.console(f"Clear {sim.end('leaf001')}", f"ReLink {sim.end('leaf001')}")
    after = await_fabric(sim)
    assert after.lids() == before.lids()
    assert after.keys(*after.nodes[guid(2)].uplink) == {LIMITED, RED}
    assert key_tables(after)[guid(2)][0] == tables[guid(2)][0]


def test_swapped_hosts_take_their_lids_and_keys_along(sim):
    PolicySM(sim, policy=split()).start()
    before = Snapshot(sim)
    sim.console(
        *(f"Unlink {sim.end(host(n), 1)}" for n in (2, 7)),
        f"Link {sim.end(host(2), 1)} {sim.end('leaf003', 2)}",
        f"Link {sim.end(host(7), 1)} {sim.end('leaf001', 1)}",
    )
    after = await_fabric(sim)
    assert after.lids() == before.lids()
    assert after.keys(after.named("leaf003"), 2) == {LIMITED, RED}
    assert after.keys(after.named("leaf001"), 1) == {LIMITED}


def test_a_host_moved_unseen_leaves_the_groups_that_went_with_its_cable(sim):
    sm = PolicySM(sim, policy=OPEN + "  red: {pkey: 0x10, ipoib: true, full: [{switch: leaf001}]}\n").start()
    with Host(sim, host(2)) as mover, Host(sim, host(3)) as sender:
        (_, mlid), _ = mover.join_broadcast(RED), sender.join_broadcast(RED)
    await_fabric(sim, lambda fabric: fabric.multicast_receivers(mlid, fabric.nodes[guid(3)]))
    sm.program.process.send_signal(signal.SIGSTOP)
    sim.console(
        *(f"Unlink {sim.end(host(n), 1)}" for n in (2, 7)),
        f"Link {sim.end(host(2), 1)} {sim.end('leaf003', 2)}",
    )
    sm.program.process.send_signal(signal.SIGCONT)
    await_fabric(sim, lambda fabric: not fabric.multicast_receivers(mlid, fabric.nodes[guid(3)]))
    assert keys(sim, 2) == {0xFFFF}


@pytest.mark.parametrize("state", ["kept", "damaged"])
def test_a_restart_with_a_cable_out_moves_nothing(simulate, state):
    sim = simulate("fattree3 4")
    sm = PolicySM(sim, policy=split()).start()
    with Host(sim, host(1)) as sender, Host(sim, host(3)) as receiver:
        (_, mlid), _ = sender.join_broadcast(RED), receiver.join_broadcast(RED)
    sim.unlink("pod01-leaf00", 3)
    await_fabric(sim)
    sm.settle()
    before = Snapshot(sim)
    tables = key_tables(before)

    sm.kill()
    for file in sm.state.iterdir() if state == "damaged" else []:
        file.write_bytes(file.read_bytes()[:-7])
    sm.start()
    after = Snapshot(sim)
    assert (after.lids(), after.routes_moved(before), key_tables(after)) == (before.lids(), 0, tables)
    assert sm.sent("Set LFT") == sm.sent("Set PKey") == 0
    assert after.multicast_receivers(mlid, after.nodes[guid(1)]) == {host(3): 1}
    with Host(sim, host(3)) as receiver:
        assert receiver.join_broadcast(RED) == (0, mlid)
    assert bool(lines(sm, "damaged")) == (state == "damaged")


def test_the_subnet_comes_up_when_three_switches_lose_a_tenth(simulate):
    sim = simulate("fattree3 6")
    lossy = "pod00-leaf00", "pod00-spine01", "core004"
    sim.console(*(f"Error {sim.end(switch)} 10" for switch in lossy))
    PolicySM(sim).start()
    sim.console(*(f"Error {sim.end(switch)} 0" for switch in lossy))
    assert len(await_fabric(sim).hosts) == 54


def test_routes_avoid_a_switch_that_takes_no_table(sim):
    sim.lose("spine000", 100, attribute=mads.LFT)
    sm = PolicySM(sim).start()
    fabric = Snapshot(sim)
    assert all(leaf.lft[node.lid] != 3 for leaf in fabric.switches if "leaf" in leaf.desc for node in fabric.hosts)
    assert lines(sm, "spine000")
    sim.lose("spine000", 0)
    await_fabric(sim, lambda fabric: load(fabric, "leaf002", 3))


def test_silent_ports_are_named_left_out_and_retried_without_a_sweep(sim):
    for n in 3, 6:
        sim.lose(host(n), 100)
    sm = PolicySM(sim).start()
    assert lines(sm, 'port 2 of "leaf001"') and lines(sm, 'port 1 of "leaf003"')
    fabric = Snapshot(sim)
    assert len(fabric.hosts) == 6 and fabric.routes().sound

    sent = sm.program.smps()
    sim.lose(host(3), 0)
    await_fabric(sim, lambda fabric: len(fabric.hosts) == 7)
    assert (sm.program.smps() - sent)["Get NodeDesc"] == 1


def test_the_managers_own_port_goes_down_and_returns(sim, sm):
    before, logged = Snapshot(sim), len(sm.log())
    sim.unlink(host(0))
    sm.wait_for("(?i:port.* down)", after=logged)
    time.sleep(1)  # time in which to flood the log
    assert len(sm.log()[logged:].splitlines()) <= 3, sm.log()[logged:]

    sim.relink(host(0))
    sm.wait_for("SUBNET UP", after=logged)
    assert await_fabric(sim).lids() == before.lids()
    logged = len(sm.log())
    unsubscribe = bytes(16) + struct.pack(">HH2xBBHH4xI", 0xFFFF, 0, 1, 0, 3, 64, 4)
    with Host(sim, host(5)) as client:
        assert {client.sa(mads.SET, mads.INFORM_INFO, 0, unsubscribe)[0] for _ in range(50)} == {0x0200}
    assert len(sm.log()[logged:].splitlines()) <= 2


def test_tables_changed_behind_its_back_are_put_right(sim):
    sm = PolicySM(sim, policy=split() + QUICK_POLLS).start()
    before, logged = Snapshot(sim), len(sm.log())
    with Host(sim) as client:
        client.set(before.named("spine001").route, mads.LFT, 0, b"\x01" * 64)
        client.set(before.nodes[guid(7)].route, mads.PKEY_TABLE, 0, struct.pack(">2H", 0xFFFF, RED))
    await_fabric(sim, lambda _: keys(sim, 7) == {LIMITED})
    sm.wait_for("spine001", after=logged)
    sm.wait_for("node00007", after=logged)


@pytest.mark.parametrize(
    "drain",
    ["{switch: leaf002, ports: 3}", "{switch: spine000, ports: 3}", "{name: spine000}"],
    ids=["near end", "far end", "switch"],
)
def test_a_drained_link_stays_up_and_carries_nothing(sim, sm, drain):
    assert sm.reload(OPEN + f"links: {{drain: [{drain}]}}\n").returncode == 0
    fabric = Snapshot(sim)
    assert fabric.routes().sound and fabric.named("leaf002").states[3] == ACTIVE
    assert load(fabric, "leaf002", 3) == load(fabric, "spine000", 3) == 0
    assert sm.reload(OPEN).returncode == 0
    assert load(Snapshot(sim), "leaf002", 3) == 6


def test_a_drain_that_would_cut_hosts_off_is_refused(sm):
    sets = sm.sent("Set")
    assert sm.reload(OPEN + "links: {drain: [{switch: leaf002, ports: 3-4}]}\n").returncode == 1
    assert sm.sent("Set") == sets


def test_the_policy_disables_and_enables_only_its_own_ports(sim, sm):
    leaf = Snapshot(sim).named("leaf002")

    def is_disabled(port):
        with Host(sim) as client:
            return client.smp(leaf.route, mads.PORT_INFO, port)[33] >> 4 == DISABLED

    sim.tool("ibportstate", leaf.lid, 1, "disable")
    assert sm.reload(OPEN + "links: {disable: [{switch: leaf002, ports: 2}]}\n").returncode == 0
    assert (is_disabled(1), is_disabled(2)) == (True, True)
    assert sm.stop() == 0
    sm.start()
    assert sm.reload(OPEN).returncode == 0
    wait_until(lambda: not is_disabled(2))
    assert is_disabled(1)
