"""A host writes its own name, so a new name gains it nothing until the admin accepts it."""

import shutil

from sites import BLUE, LIMITED, RED, guid, host, keys, lines, peers, split

from lab import PolicySM, Snapshot, await_fabric, shapes, wait_until


def reboot_with_names(simulate, names):
    """ibsim cannot rename a node, so the same state goes on to a second fabric with the same GUIDs."""
    first = PolicySM(simulate(), policy=split()).start()
    assert first.stop() == 0
    fabric = shapes.fattree2(4)
    for n, name in names.items():
        fabric.hosts[n].desc = name
    sm = PolicySM(simulate(fabric), policy=split())
    shutil.copytree(first.state, sm.state)
    return sm.start()


def held_keys(sm, n):
    fabric = Snapshot(sm.sim)
    return fabric.keys(fabric.nodes[guid(n)])


def test_a_name_that_would_gain_a_key_is_held_until_accepted(simulate):
    sm = reboot_with_names(simulate, {1: "node00004 HCA-2", 7: "node00002 HCA-2"})
    assert held_keys(sm, 1) == held_keys(sm, 7) == {LIMITED}
    assert lines(sm, "node00004 HCA-2") and "node00004 HCA-2" in sm.command("status").stdout

    assert sm.reload().returncode == 0  # or any host could fail everyone's reloads
    assert sm.command("accept-names", f"{guid(1):#018x}").returncode == 0
    assert (held_keys(sm, 1), held_keys(sm, 7)) == ({LIMITED, BLUE}, {LIMITED})
    sm.kill()
    sm.start()
    assert (held_keys(sm, 1), held_keys(sm, 7)) == ({LIMITED, BLUE}, {LIMITED})
    assert sm.command("accept-names", "--all").returncode == 0
    assert held_keys(sm, 7) == {LIMITED, RED}


def test_a_placeholder_keeps_a_hosts_keys_and_a_harmless_name_is_accepted(simulate):
    names = {1: "MT4129 ConnectX7   Mellanox Technologies", 2: "localhost HCA-1", 4: "retired HCA-1"}
    sm = reboot_with_names(simulate, names)
    assert [held_keys(sm, n) for n in names] == [{LIMITED, RED}, {LIMITED, RED}, {LIMITED}]
    assert sm.command("status", "--strict").returncode == 0


def with_a_tenant(sim, sm="sm:\n", secret="a secret that is long enough for a test"):
    path = sim.write(f"secret{next(sim.serial)}", secret)
    path.chmod(0o600)
    return split().replace("pkey: 0x10,", "pkey: 0x10, tenant: true,") + f"{sm}  secret_file: {path}\n"


def test_a_newcomer_does_not_name_itself_into_a_tenant(sim):
    policy = with_a_tenant(sim)
    for n in 3, 6:
        sim.unlink(host(n))
    sm = PolicySM(sim, policy=policy).start()
    for n in 3, 6:
        sim.relink(host(n))
    fabric = await_fabric(sim)
    assert fabric.pkeys(fabric.nodes[guid(1)])[0] == RED
    assert (keys(sim, 3), keys(sim, 6)) == ({LIMITED}, {LIMITED, BLUE})

    assert sm.command("accept-names", "node00003").returncode == 0
    assert keys(sim, 3) == {LIMITED, RED}


def test_a_new_standby_holds_the_name_that_its_master_holds_and_pins_the_rest(sim):
    policy = with_a_tenant(sim, peers({0: 10, 7: 5}))
    sim.unlink(host(3))
    master = PolicySM(sim, host(0), policy=policy).start()
    sim.relink(host(3))
    await_fabric(sim)
    standby = PolicySM(sim, host(7), policy=policy).start(until="STANDBY")
    standby.wait_for("name-held")
    assert standby.command("show", "names", "--held").stdout.count("node0000") == 1

    assert master.stop() == 0
    standby.wait_for("SUBNET UP")
    assert standby.reload().returncode == 0
    assert (keys(sim, 2), keys(sim, 3)) == ({LIMITED, RED}, {LIMITED})


def test_peers_with_different_secrets_both_say_so(sim):
    sm = peers({0: 10, 7: 5})
    master = PolicySM(sim, host(0), policy=with_a_tenant(sim, sm)).start()
    standby = PolicySM(sim, host(7), policy=with_a_tenant(sim, sm, "quite another secret")).start(until="STANDBY")
    for manager in master, standby:
        wait_until(lambda sm=manager: "peer-key" in sm.command("status").stdout)
        assert manager.command("status", "--strict").returncode == 1


def test_a_state_directory_that_is_removed_is_made_again_whole(sim):
    sm = PolicySM(sim, policy=with_a_tenant(sim)).start()
    wait_until(lambda: (sm.state / "policy.twin").exists() and "node00001" in (sm.state / "ledger").read_text())
    sm.state.rename(sm.dir / "gone")
    assert "state-not-saved" in sm.reload().stderr
    wait_until(lambda: "node00001" in "".join(path.read_text() for path in sm.state.glob("ledger")))
    assert sm.reload().returncode == 0
    assert (sm.state / "keys").read_text() == (sm.dir / "gone/keys").read_text()
