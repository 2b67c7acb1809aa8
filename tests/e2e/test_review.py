"""`policysm check --topology` and `plan`, and the examples that are shipped."""

import itertools
import json
import random
import re
import subprocess

import pytest

from lab import PolicySM, Snapshot, paths, policysm, shapes

HEAD = "version: 1\npartitions:\n"
BLUE = HEAD + '  blue: {pkey: 0x10, ipoib: true, full: [{hosts: "node[00001-00003]"}]}\n'
DENY = "multicast: {rules: [{match: {mgid: 'ff12::/16'}, deny: true}]}\n"
CLASSES = "qos:\n  default: c0\n  classes:\n" + "".join(f"    c{sl}: {{sl: {sl}}}\n" for sl in range(9))
SITES = sorted(path for path in (paths.ROOT / "examples").iterdir() if path.is_dir())


def guid(host):
    return f"{shapes.host_guid(host):#018x}"


@pytest.fixture
def offline(tmp_path):
    """Run a command on files made of these texts. The fabric is the usual one, and a host with a slow link."""
    usual = shapes.fattree2(4)
    usual.host(usual.switches[0], "slow HCA-1", "1xSDR")

    def run(*words, fabric=usual, **policies):
        (tmp_path / "fabric").write_text(fabric.text())
        for name, text in policies.items():
            (tmp_path / name).write_text(text)
        return policysm(*words, "--topology", "fabric", cwd=tmp_path)

    return run


@pytest.fixture
def plan(offline):
    return lambda old, new, *words, **fabric: offline(
        "plan", "new", "--from", "old", *words, old=old, new=new, **fabric
    )


@pytest.mark.parametrize(
    ("policy", "code", "line", "words"),
    [
        (BLUE + "  p: {pkey: 2, full: [{hosts: gone}]}\n", "matches-nothing", 4, "gone"),
        (BLUE + "  p: {pkey: 2, full: [0x0002c903deadbeef]}\n", "guid-absent", 4, "0x0002c903deadbeef"),
        (BLUE + "  p: {pkey: 2, full: [0x0002c90300100004]}\n", "node-guid", 4, guid(1)),
        (HEAD + "".join(f"  p{n}: {{pkey: {n}, full: [switches]}}\n" for n in range(1, 9)), "pkey-table-full", 10, "8"),
        (BLUE + "  p: {pkey: 2, ipoib: true, full: [hosts]}\n", "link-too-slow", 4, "slow cannot join"),
        (BLUE + "  p: {pkey: 2, limited: [hosts]}\n", "all-limited", 4, '"p"'),
        (BLUE + "  p: {pkey: 2, full: [routers], limited: [hosts]}\n", "all-limited", 4, '"p"'),
        (
            BLUE + "multicast:\n  rules:\n    - {match: {mgid: 'ff15::/16'}, deny: true}\n"
            "    - {match: {mgid: 'ff15:1::/32'}, deny: true}\n",
            "rule-never-matches",
            7,
            "policy:6",
        ),
        (
            BLUE + "qos:\n  classes: {io: {sl: 1}}\n"
            "  rules: [{match: {partition: blue, source: [{hosts: node00005}]}, class: io}]\n",
            "rule-never-matches",
            6,
            "no path",
        ),
        (BLUE + "multicast: {defaults: {rate: 20}}\nlinks: {speeds: [SDR]}\n", "link-too-slow", 4, "links.speeds"),
        (BLUE + DENY, "group-denied", 4, 'broadcast group ff12:401b:8010::ffff:ffff of partition "blue"'),
        (
            BLUE + "multicast:\n  groups: [{mgid: 'ff15::1', partition: blue}, {mgid: 'ff15::2', partition: blue}]\n"
            "  rules: [{match: {mgid: 'ff12::/16'}}, {deny: true}]\n",
            "group-denied",
            6,
            'group ff15::1 of partition "blue", nor 1 more',
        ),
        (BLUE + CLASSES, "too-few-vls", 15, "need 9 VLs"),
    ],
    ids=lambda value: value if isinstance(value, str) and re.fullmatch("[a-z-]+", value) else "",
)
def test_check_finds_what_only_the_fabric_shows(offline, policy, code, line, words):
    run = offline("check", "policy", "--json", policy=policy)
    (found,) = json.loads(run.stdout)["diagnostics"]
    assert (run.returncode, found["code"], found["line"]) == (0, code, line)
    assert words in found["message"] + found["fix"]
    strict = offline("check", "policy", "--strict")
    assert strict.returncode == 1
    assert re.match(rf"policy:{line}:\d+: warning: ", strict.stderr)


@pytest.mark.parametrize(
    ("first", "second", "how"),
    [
        ("pkey: 0x10", "partition: blue, qos_class: 3", ""),
        ("partition: blue", "pkey: 0x1-0x20", ""),
        ("partition: [blue, default]", "service_id: 5", ""),
        ("service_id: [1-4, 5-8]", "service_id: 3-6", ""),
        ("source: [all]", "service_id: 5", ""),
        ("destination: [all]", "partition: blue", " a path between ports"),
        ("source: [hosts]", "source: [hosts, {except: [{hosts: slow}]}]", ""),
        ("source: [hosts]", "source: [{hosts: node00001}]", " on this fabric"),
        ("destination: [all, {except: [{hosts: slow}]}]", "destination: [{name: 'node.*'}]", " on this fabric"),
        ("source: [hosts, switches]", "qos_class: 3", " on this fabric"),
        ("partition: blue", "pkey: 0x10-0x7fff", None),
        ("service_id: [1-4, 6-8]", "service_id: 3-6", None),
        ("service_id: 0-0xffffffffffffffff", "partition: blue", None),
        ("source: [hosts]", "service_id: 5", None),
        ("source: [{hosts: node00001}]", "source: [hosts]", None),
        ("source: [{hosts: node00001}]", "destination: [{hosts: node00001}]", None),
        ("source: [all, {except: [{hosts: slow}]}]", "source: [hosts]", None),
        (*(f"source: [{{hosts: '{'node00001,' * 20}node0000{n}'}}]" for n in (2, 3)), None),
    ],
    ids=itertools.count(),
)
def test_check_finds_a_qos_rule_that_an_earlier_one_hides(offline, first, second, how):
    policy = (
        BLUE.replace('[{hosts: "node[00001-00003]"}]', "[{name: 'node.*'}]")
        + "  default: {pkey: 0x7fff, full: [all]}\n"
    )
    policy += "qos:\n  classes: {c: {sl: 1}}\n  rules:\n"
    policy += "".join(f"    - {{match: {{{match}}}, class: c}}\n" for match in (first, second))
    found = json.loads(offline("check", "policy", "--json", policy=policy).stdout)["diagnostics"]
    expected = [(9, f"this rule can never match{how}: the one at policy:8 takes all that it would")]
    assert [(diag["line"], diag["message"]) for diag in found] == ([] if how is None else expected)


def test_a_saved_topology_has_the_real_mtus(sm):
    fabric = sm.sim.write("saved", sm.command("show", "topology").stdout)
    policy = sm.sim.write("jumbo.yaml", BLUE + "multicast: {defaults: {mtu: 4096}}\n")
    run = policysm("check", policy, "--topology", fabric)
    assert re.search(r"yaml:4:\d+: warning: node\[00001-00003\] cannot join .* 2048 bytes \[mtu-too-small", run.stderr)
    assert "MTUs and VLs" not in run.stdout


def test_check_lists_members_and_what_it_cannot_know(offline):
    run = offline("check", "policy", "--strict", policy=BLUE)
    assert (run.returncode, run.stderr) == (0, "")
    assert re.search(r"default +0x7fff +0 +15: node\[00000-00007\],slow, and 6 in switches", run.stdout)
    assert "cannot tell:\n  - P_Key table sizes" in run.stdout
    unnamed = shapes.fattree2(4)
    unnamed.hosts[5].desc = "MT4129 ConnectX7   Mellanox Technologies"
    assert "1 host port with a placeholder" in offline("check", "policy", fabric=unnamed).stdout
    assert offline("check", "absent").returncode == 2


def test_explain_says_why_a_listed_port_lacks_its_key(offline):
    policy = (
        HEAD + "  a: {pkey: 1, tenant: true, full: [{name: 'node0000[1-3] .*'}]}\n"
        "  b: {pkey: 2, tenant: true, full: [{name: 'node0000[124] .*'}]}\n"
        "sm: {secret_file: secret}\n"
    )
    for question in ["port", "node00001"], ["path", "node00001", "node00003"]:
        assert "both select node[00001-00002]" in offline("explain", *question, "--policy", "p", p=policy).stdout


def test_plan_says_that_a_new_speed_waits_for_the_link_to_train(offline):
    shown = offline("plan", "new", "--from", "old", old=BLUE, new=BLUE + "links: {speeds: [QDR]}\n").stdout
    assert "until it next trains" in shown and "bounced" not in shown


def test_a_disabled_port_gets_no_path_and_no_group(offline):
    policy = BLUE + "links: {disable: [{hosts: node00002}], speeds: [EDR]}\n"
    for question in ["path", "node00001", "node00002"], ["join", "node00002", "ff12:401b:8010::ffff:ffff"]:
        run = offline("explain", *question, "--policy", "p", p=policy)
        assert (run.returncode, "turned off by `links.disable`" in run.stdout, "p:4:" in run.stdout) == (1, True, True)
    assert " down " in offline("show", "ports", "node00002", "--policy", "p").stdout
    assert "what 1 link will train to" in offline("check", "p").stdout


@pytest.mark.parametrize(
    ("new", "status", "lines"),
    [
        (BLUE, 0, ["A reload would be accepted, and change no port's keys, no group and no link."]),
        (
            BLUE.replace("00001-00003", "00002-00004"),
            0,
            [
                "blue (0x0010) + full 1 port node00004",
                "blue (0x0010) - full 1 port node00001",
                "node00004 <-> node[00002-00003]",
                "node00001 <-> node[00002-00003]",
                "A reload would be accepted, and change the keys of 2 ports.",
            ],
        ),
        (
            BLUE.replace("ipoib", "index0: true, ipoib"),
            0,
            ["default (0x7fff) to blue (0x0010) 3 ports node[00001-00003]"],
        ),
        (
            BLUE + "multicast: {defaults: {mtu: 1024}}\n",
            0,
            ["rebuilt ff12:401b:8010::ffff:ffff blue mtu 2048 bytes to 1024 bytes"],
        ),
        (BLUE.replace("true", "false"), 0, ["removed ff12:401b:8010::ffff:ffff blue"]),
        (BLUE + DENY, 0, ["closed ff12:401b:8010::ffff:ffff blue"]),
        (
            BLUE.replace("blue", "green").replace("00001-00003", "00005").replace("true", "false"),
            0,
            [
                "blue (0x0010) - full 3 ports node[00001-00003]",
                "green (0x0010) + full 1 port node00005",
                "removed ff12:401b:8010::ffff:ffff blue",
            ],
        ),
        (BLUE + "links: {max_mtu: 2048}\n", 0, ["... 17 cables in all, with those of node[00000-00007],slow"]),
        (BLUE + "links: {drain: [{switch: spine001, ports: 1}]}\n", 0, ["drained leaf000 port 4 to spine001 port 1"]),
        (BLUE + "links: {drain: [{name: spine001}]}\n", 0, ["drained all of spine001"]),
        (BLUE + "links: {disable: [{hosts: slow}]}\n", 0, ["disabled leaf000 port 5 to slow port 1"]),
        (
            BLUE + "sm: {priority: 3}\nmulticast: {rules: [{match: {mgid: 'ff15::/16'}, deny: true}]}\n",
            0,
            [
                "sm.priority ~ 0 to 3",
                'multicast.rules[0] + {match: {mgid: "ff15::/16"}, deny: true}',
                "A reload would be accepted, and change no port's keys.",
            ],
        ),
        (BLUE + "links: {drain: [{name: 'spine.*'}]}\n", 1, ["A reload would be refused, and change nothing."]),
        (BLUE + "subnet: {lmc: 1}\n", 1, ["A reload would be refused, and change nothing."]),
    ],
    ids=itertools.count(),
)
def test_plan_says_what_would_change(plan, new, status, lines):
    run = plan(BLUE, new)
    assert run.returncode == status, run.stderr
    assert set(lines) <= {" ".join(line.split()) for line in run.stdout.splitlines()}, run.stdout


def test_plan_follows_a_port_group_into_qos_rules(plan):
    old = BLUE + "port_groups: {io: [{hosts: node00001}]}\nqos:\n  classes: {c: {sl: 1}}\n  rules:\n"
    first, rule = "    - {match: {qos_class: 1}, class: c}\n", "    - {match: {source: [io]}, class: c}\n"
    grown = json.loads(plan(old + rule, old.replace("node00001", '"node0000[1-2]"') + rule, "--json").stdout)
    assert ([entry["names"] for entry in grown["qos_ends"]], grown["settings"]) == (["node00002"], [])
    moved = json.loads(plan(old + rule, old + first + rule, "--json").stdout)
    assert (moved["qos_ends"], [entry["key"] for entry in moved["settings"]]) == ([], ["qos.rules[0]"])


def test_plan_shows_a_group_open_again_and_not_one_that_stays_closed(plan):
    assert [group["change"] for group in json.loads(plan(BLUE + DENY, BLUE, "--json").stdout)["groups"]] == ["opened"]
    assert json.loads(plan(BLUE + DENY, BLUE + DENY, "--json").stdout)["groups"] == []


def test_plan_warns_as_check_does(plan):
    assert "[all-limited]" in plan(BLUE, BLUE + "  p: {pkey: 2, limited: [hosts]}\n").stderr


def test_a_large_graph_fits_a_page(offline):
    rows = (f'  t{n}: {{pkey: {n + 1}, full: [{{hosts: "node[{8 * n:05}-{8 * n + 7:05}]"}}]}}\n' for n in range(432))
    dot = offline("graph", "--policy", "p", p=HEAD + "".join(rows), fabric=shapes.fattree3(24)).stdout
    svg = subprocess.run(["dot", "-Tsvg"], input=dot, capture_output=True, text=True, check=True).stdout
    width, height = map(int, re.search(r'width="(\d+)pt" height="(\d+)pt"', svg).groups())
    assert height < width < 2400
    assert (svg.count("18 partitions"), svg.count("144 cables up")) == (24, 48)


def hosts_in(names):
    spans = re.findall(r"(\d+)(?:-(\d+))?", names)
    return {n for first, last in spans for n in range(int(first), int(last or first) + 1)}


@pytest.mark.parametrize("seed", range(8))
def test_plan_names_exactly_the_pairs_whose_reach_changes(plan, seed):
    rng, hosts = random.Random(seed), range(32)
    policies, pairs = [], []
    for _ in "old", "new":
        partitions = [(rng.sample(hosts, rng.randrange(1, 5)), rng.sample(hosts, rng.randrange(9))) for _ in range(5)]
        lists = [[", ".join(map(guid, members)) for members in both] for both in partitions]
        rows = (f"  p{n}: {{pkey: {n}, full: [{a}], limited: [{b}]}}\n" for n, (a, b) in enumerate(lists, 1))
        policies.append(HEAD + "".join(rows))
        pairs.append({frozenset((a, b)) for full, rest in partitions for a in full for b in full + rest if a != b})

    reach = json.loads(plan(*policies, "--json", fabric=shapes.fattree2(8)).stdout)["reach"]
    for told, expected in (reach["gained"], pairs[1] - pairs[0]), (reach["lost"], pairs[0] - pairs[1]):
        named = set()
        for entry in told["sets"]:
            own = hosts_in(entry["names"])
            others = hosts_in(entry["others"]["names"]) | (own if entry["each_other"] else set())
            named |= {frozenset((a, b)) for a in own for b in others if a != b}
        assert (named, told["pairs"], told["more"]) == (expected, len(expected), 0)


def test_a_plan_that_moves_thousands_stays_short(plan):
    def eights(shift):
        spans = ((n, shift + 8 * n) for n in range(1, 401))
        return HEAD + "".join(
            f'  t{n}: {{pkey: {n}, full: [{{hosts: "node[{a:05}-{a + 7:05}]"}}]}}\n' for n, a in spans
        )

    change, fabric = (eights(0), eights(4)), shapes.fattree3(24)
    lines = plan(*change, fabric=fabric).stdout.splitlines()
    assert len(lines) < 50 and max(map(len, lines)) < 120
    assert lines[-1].endswith("the keys of 1604 ports.") and lines[-3].startswith("  node[00008-00011,00016-00019,")
    assert plan(*change, "--all", fabric=fabric).stdout.count(" <-> ") == 800


def test_the_daemon_plans_as_the_files_do_and_reloads_as_planned(sim):
    sm = PolicySM(sim, policy=BLUE).start()
    standby = PolicySM(sim, shapes.host_name(7), policy=BLUE).start(until="STANDBY")
    fabric = sim.write("saved", sm.command("show", "topology").stdout)
    new = sim.write("new.yaml", BLUE.replace("00001-00003", "00002-00005") + "links: {drain: [{name: spine001}]}\n")
    planned = sm.json("plan", new)
    assert planned == json.loads(policysm("plan", new, "--from", sm.policy, "--topology", fabric, "--json").stdout)
    assert standby.json("plan", new)["memberships"] == planned["memberships"]
    assert sm.json("show", "ports", "node00001")["ports"][0]["full"] == ["blue"]
    changed = json.loads(sm.reload(new.read_text(), "--json").stdout)["changed"]
    assert {port["guid"] for port in changed} == {port for row in planned["memberships"] for port in row["guids"]}


@pytest.mark.parametrize("site", SITES, ids=lambda site: site.name)
def test_an_example_is_clean_and_comes_up(simulate, site):
    (policy,) = site.glob("policy*")
    run = policysm("check", policy, "--topology", site / "topology.txt", "--strict")
    assert (run.returncode, run.stderr) == (0, "")

    sim = simulate((site / "topology.txt").read_text())
    sm = PolicySM(sim)
    sm.policy.unlink()
    sm.policy.mkdir()
    secret = sim.write("secret", "0123456789abcdef" * 4)
    secret.chmod(0o600)
    for file in sorted(policy.iterdir()) if policy.is_dir() else [policy]:
        (sm.policy / file.name).write_text(file.read_text().replace("/etc/policysm/secret", str(secret)))
    assert sm.start().json("status")["problems"] == []
    assert Snapshot(sim).routes().sound
