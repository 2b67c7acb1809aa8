"""QoS on ibsim: the tables as smpquery reads them, and the SL of paths and groups."""

import re
from collections import Counter

import pytest

from lab import Host, PolicySM, Snapshot, mads, shapes
from lab.shapes import host_name

POLICY = """\
version: 1
partitions:
  default: {pkey: 0x7fff, ipoib: true, full: [all]}
  lustre: {pkey: 0x20, ipoib: true, full: [hosts], class: io}
qos:
  classes:
    compute: {sl: 0, share: 60}
    io: {sl: 1, share: 30}
    backup: {sl: 2, share: 10, mtu: 1024}
    control: {sl: 3, priority: high}
  rules:
    - {match: {partition: lustre, service_id: 0x100-0x1ff}, class: backup}
"""


def maps(sim, lid, port):
    """The different SL2VL rows of an output port."""
    rows = re.findall(r"^ports:.*?: (.*)", sim.tool("smpquery", "sl2vl", lid, port), re.MULTILINE)
    return {tuple(map(int, re.findall(r"\d+", row))) for row in rows}


def shares(sim, lid, port):
    """Percent by VL, for the low table and the high."""
    text = sim.tool("smpquery", "vlarb", lid, port)
    tables = []
    for vls, weights in re.findall(r"^VL *:(.*)\nWEIGHT:(.*)", text, re.MULTILINE):
        totals = Counter()
        for vl, weight in zip(re.findall(r"0x\w+", vls), re.findall(r"0x\w+", weights), strict=True):
            totals[int(vl, 16)] += int(weight, 16)
        tables.append({vl: round(100 * weight / totals.total()) for vl, weight in totals.items() if weight})
    return tables


def test_no_table_is_written_without_a_qos_section(sm):
    assert sm.sent("Set SL2VL") == sm.sent("Set VLArb") == 0


@pytest.mark.parametrize(
    ("links", "vls", "weights"),
    [
        ("", (0, 1, 2, 3), [{0: 60, 1: 30, 2: 10}, {3: 100}]),
        ("links: {max_vls: 2}\n", (0, 0, 0, 1), [{0: 100}, {1: 100}]),
    ],
)
def test_classes_reach_every_kind_of_port_and_follow_its_vls(sim, links, vls, weights):
    PolicySM(sim, policy=POLICY + links).start()
    fabric = Snapshot(sim)
    for name, port in (host_name(5), 1), ("leaf001", 1), ("spine000", 3):
        assert maps(sim, fabric.named(name).lid, port) == {(*vls, *[0] * 12)}
        assert shares(sim, fabric.named(name).lid, port) == weights


def test_new_shares_are_on_the_fabric_when_reload_returns(sim):
    sm = PolicySM(sim, policy=POLICY).start()
    assert sm.reload(POLICY.replace("share: 60", "share: 45").replace("share: 30", "share: 45")).returncode == 0
    assert shares(sim, Snapshot(sim).named("leaf001").lid, 3)[0] == {0: 45, 1: 45, 2: 10}


def test_paths_groups_and_explain_agree_on_the_sl(sim):
    sm = PolicySM(sim, policy=POLICY).start()
    with Host(sim, host_name(1)) as host:
        mask, query = mads.path_query(mads.gid(shapes.host_guid(6)), host.gid, 0x8020)
        for service, sl, mtu, line in (0x200, 1, 2048, 4), (0x1FF, 2, 1024, 12):
            status, (path,) = host.sa(mads.GET, mads.PATH_RECORD, mask | 3, service.to_bytes(8, "big") + query[8:])
            assert (status, path[53] & 0xF, 128 << (path[54] & 7)) == (0, sl, mtu)
            told = sm.json("explain", "path", "node00001", "node00006", "--pkey", "lustre", "--service-id", service)
            assert (told["sl"], told["mtu"], told["hops"]) == (sl, mtu, 4)
            assert line in [place["line"] for place in told["decided_by"] if "gives the path class" in place["why"]]
        member = mads.mc_member(mads.broadcast_mgid(0x20), host.gid, pkey=0x8020)
        status, (group,) = host.sa(mads.SET, mads.MC_MEMBER_RECORD, mads.IPOIB_JOIN_MASK, member)
        assert (status, group[44] >> 4) == (0, 1)
