"""A reload is all or nothing, and changes only what the policy changes."""

import pytest
from sites import BLUE, FULL, GREEN, LIMITED, OPEN, RED, guid, host, key_tables, keys, lines, split

from lab import Host, PolicySM, Snapshot, await_fabric, wait_until

DAMAGE = {
    "garbled": lambda path: path.write_bytes(b"version: 1\npartitions: {\x00\xfe]]"),
    "cut short": lambda path: path.write_text(split()[:-20]),
    "misspelt": lambda path: path.write_text(OPEN.replace("full", "ful")),
    "empty": lambda path: path.write_text(""),
    "missing": lambda path: path.unlink(),
    "an empty directory": lambda path: (path.unlink(), path.mkdir()),
}
damaged = pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)


@pytest.fixture
def sm(sim):
    return PolicySM(sim, policy=split()).start()


def test_sighup_sends_only_the_change(sim, sm):
    before, sent = Snapshot(sim), sm.program.smps()
    tables = key_tables(before)
    sm.policy.write_text(split(red="1-2", blue="3-6"))
    sm.hang_up()
    sm.wait_for("(?i:reload)")
    wait_until(lambda: keys(sim, 3) == {LIMITED, BLUE})
    sm.settle()

    after, cost = Snapshot(sim), sm.program.smps() - sent
    assert [port for port, held in key_tables(after).items() if held != tables[port]] == [guid(3)]
    assert after.keys(*after.nodes[guid(3)].uplink) == {LIMITED, BLUE}
    assert (after.lids(), after.routes_moved(before)) == (before.lids(), 0)
    assert sum(n for name, n in cost.items() if name.startswith("Set")) <= 6, cost
    with Host(sim, host(3)) as client:
        assert (client.has_path(guid(2)), client.has_path(guid(4))) == (False, True)


def test_an_unchanged_policy_sends_no_set(sm):
    sets = sm.sent("Set")
    assert sm.reload().returncode == 0
    assert sm.sent("Set") == sets


@damaged
def test_a_bad_policy_at_reload_sends_no_set(sim, sm, damage):
    sets, logged = sm.sent("Set"), len(sm.log())
    damage(sm.policy)
    sm.hang_up()
    sm.wait_for("(?i:refused)", after=logged)
    assert sm.reload().returncode == 1
    assert sm.sent("Set") == sets

    sim.unlink(host(2))  # and the old policy still serves a host that reboots
    await_fabric(sim, lambda fabric: len(fabric.hosts) == 7)
    sim.relink(host(2))
    await_fabric(sim)
    assert keys(sim, 2) == {LIMITED, RED}


@damaged
def test_a_bad_policy_at_the_first_start_sends_no_set(sim, damage):
    sm = PolicySM(sim)
    damage(sm.policy)
    sm.launch()
    assert sm.program.wait() == 1
    assert sm.sent("Set") == 0
    assert lines(sm, "policy.yaml")


@pytest.mark.parametrize("damage", ["garbled", "missing"])
def test_a_bad_policy_at_a_later_start_runs_the_last_good_one(sim, sm, damage):
    assert sm.reload(split(red="1-2,7")).returncode == 0
    sm.kill()
    DAMAGE[damage](sm.policy)
    sm.start()
    assert (keys(sim, 7), keys(sim, 3)) == ({LIMITED, RED}, {LIMITED})
    assert "last good" in sm.log() and "last good" in sm.command("status").stdout

    assert sm.reload(OPEN).returncode == 0
    assert keys(sim, 7) == {FULL}
    assert "last good" not in sm.command("status").stdout


def test_a_key_that_stays_keeps_its_index(sim, sm):
    def table():
        fabric = Snapshot(sim)
        return fabric.pkeys(fabric.nodes[guid(1)])[:5]

    green = f"  green: {{pkey: 0x30, full: [{guid(1):#018x}]}}\n"
    assert sm.reload(split() + green).returncode == 0
    assert table() == [LIMITED, RED, GREEN, 0, 0]
    assert sm.reload(split(red="2-3") + green).returncode == 0
    assert table() == [LIMITED, 0, GREEN, 0, 0]
    sm.kill()
    sm.start()
    assert sm.reload(split(red="2-3") + green.replace("full", "limited")).returncode == 0
    assert table() == [LIMITED, 0, GREEN & 0x7FFF, 0, 0]


def test_a_setting_that_cannot_change_is_refused_by_name(sm):
    sets = sm.sent("Set")
    result = sm.reload(split(red="1") + "subnet: {lmc: 1}\n")
    assert result.returncode == 1
    assert "lmc" in result.stderr
    assert sm.sent("Set") == sets


def test_keys_that_do_not_fit_are_reported(sim, sm):
    many = "".join(f"  p{n}: {{pkey: {0x100 + n:#x}, full: [{guid(1):#018x}]}}\n" for n in range(70))
    result = sm.reload(split() + many)
    assert result.returncode == 3
    assert "node00001" in result.stdout + result.stderr
    fabric = Snapshot(sim)
    held = fabric.keys(fabric.nodes[guid(1)])
    assert len(held) == 64 and {LIMITED, RED} <= held
    assert fabric.keys(*fabric.nodes[guid(1)].uplink) == held
