"""`policysm explain`, from files and from the daemon."""

import json

import pytest

from lab import PolicySM, policysm, shapes

POLICY = """\
version: 1
port_groups:
  compute: [{hosts: "node[00002-00005]"}]
partitions:
  default: {pkey: 0x7fff, ipoib: true, full: [sm], limited: [all]}
  hpc:
    pkey: 0x0010
    ipoib: true
    full:
      - compute
      - {except: [{hosts: node00005}]}
    multicast: {mtu: 1024}
multicast:
  rules:
    - {match: {mgid: "ff15:dead::/32"}, deny: true}
links: {max_mtu: 2048}
"""
HPC_BROADCAST = "ff12:401b:8010::ffff:ffff"

# The question, its exit status, some words of its answer, and some lines that it must cite.
QUESTIONS = [
    ("path node00002 node00004", 0, "MTU 2048, 100 Gb/s, SL 0, 4 hops", {3, 6, 10, 16}),
    ("path node00002 node00005", 1, "share no partition", {5, 11}),
    ("path node00002 node00004 --pkey 0x7fff", 1, "both are limited members", {5}),
    (f"join node00002 {HPC_BROADCAST}", 0, "MTU 1024, 10 Gb/s, SL 0, Q_Key 0x0b1b, MLID 0xc001", {8, 10, 12}),
    (f"join node00005 {HPC_BROADCAST}", 1, "partitions.hpc.full", {11}),
    ("join node00002 ff12:401b::1 --pkey hpc", 0, "creates ff12:401b:8010::1", {12}),
    ("join node00002 ff15::1 --mask mgid,port_gid,join_state", 1, "missing qkey, tclass, pkey, sl", {5}),
    ("join node00002 ff15::1 --join-state 4", 1, "only a full member", {5}),
    ("join node00002 ff15:dead::1", 1, "0x0700", {15}),
    ("port NODE00005", 0, "`except` takes it out again", set()),
]


@pytest.fixture(scope="module")
def sm(simulate_once):
    manager = PolicySM(simulate_once(), policy=POLICY).start()
    (manager.dir / "topology").write_text(manager.sim.tool("ibnetdiscover"))
    return manager


def offline(sm, *words):
    return policysm("explain", *words, "--policy", sm.policy, "--topology", sm.dir / "topology")


@pytest.mark.parametrize(("question", "status", "words", "lines"), QUESTIONS)
def test_files_and_daemon_give_one_answer(sm, question, status, words, lines):
    text = offline(sm, *question.split())
    assert text.returncode == status
    assert words in text.stdout
    answer = json.loads(offline(sm, *question.split(), "--json").stdout)
    assert lines <= {place["line"] for place in answer.get("decided_by", [])}
    assert answer == sm.json("explain", *question.split())


def test_a_port_shows_its_partitions(sm):
    answer = sm.json("explain", "port", hex(shapes.host_guid(2)))
    held = [(entry["partition"], entry["membership"], entry["index"]) for entry in answer["partitions"]]
    assert held == [("hpc", "full", 1), ("default", "limited", 0)]


@pytest.mark.parametrize(
    ("question", "words"),
    [
        ("path node00002 nobody", 'no port on this fabric is "nobody"'),
        ("path node00002 node00003 --pkey hcp", 'no partition "hcp"'),
        ("path node00002 node00003 --qos-class 4096", "from 0 to 4095"),
        ("join node00002 224.0.0.1", "is not an MGID"),
        ("join node00002 ff15::1 --mask qky", "--mask takes"),
    ],
)
def test_bad_questions(sm, question, words):
    result = offline(sm, *question.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr
