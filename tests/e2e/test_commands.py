"""The live commands of `policysm`, and its frame."""

import hashlib
import json
import os
import pty
import re
import subprocess
import xml.etree.ElementTree as ElementTree

import pytest

from lab import Host, PolicySM, mads, paths, policysm, shapes, wait_until

POLICY = """\
version: 1
partitions:
  default: {pkey: 0x7fff, ipoib: true, full: [sm], limited: [all]}
  blue: {pkey: 0x10, ipoib: true, full: [{hosts: "node[00001-00003]"}]}
  green: {pkey: 0x20, full: [{hosts: "node[00004-00005]"}], limited: [{hosts: node00006}]}
"""
HOSTILE = ["\x1b[2J\x1b]0;owned\x07 x", "a<b>&amp;</td>\\N%s%n", "]; b0 -- b1 [x=\\", "caf\xe9\u202e\t{1}"]
LIVE = ["status", "metrics", "graph", *(f"show {what}" for what in ("ports", "partitions", "groups", "managers"))]
LIVE += ["show names", "show topology", "reload", "accept-names --all"]


def guid(host):
    return f"{shapes.host_guid(host):#018x}"


def problems(sm):
    return {problem["code"]: problem for problem in sm.json("status")["problems"]}


def drawn_text(dot):
    svg = subprocess.run(["dot", "-Tsvg"], input=dot, capture_output=True, text=True, check=True)
    assert svg.stderr == ""
    return [text.text.replace("\xa0", " ").strip() for text in ElementTree.fromstring(svg.stdout).findall(".//{*}text")]


@pytest.fixture(scope="module")
def site(simulate_once):
    """A fabric that its tests leave as they find it. Hosts 8 to 11 have hostile descriptions."""
    fabric = shapes.fattree2(4)
    for description in HOSTILE:
        fabric.host(fabric.switches[3], description)
    return PolicySM(simulate_once(fabric), policy=POLICY).start()


def test_status_of_a_sound_fabric(site):
    run = site.command("status", "--strict")
    assert run.returncode == 0
    assert re.search(r"Health +well\nState +master, priority 0, subnet up", run.stdout)
    assert "12 host ports, 6 switches, 20 links, 2 multicast groups" in run.stdout
    assert site.json("status")["policy"]["sha256"] == hashlib.sha256(POLICY.encode()).hexdigest()


@pytest.mark.parametrize("command", LIVE)
def test_hostile_descriptions_stay_text(site, command):
    text, as_json = site.command(*command.split()), site.command(*command.split(), "--json")
    assert (text.returncode, text.stderr, as_json.stderr) == (0, "", "")
    assert re.fullmatch(r"[ -~\t\n]+", text.stdout)
    assert json.loads(as_json.stdout)["ok"]
    assert re.fullmatch(r"[ -~\n]+", site.log())


def test_show_ports_agrees_with_the_fabric(site):
    (port,) = site.json("show", "ports", "NODE00006")["ports"]
    with Host(site.sim, shapes.host_name(6)) as host:
        assert port["lid"] == host.lid
    assert (port["guid"], port["switch"], port["switch_port"], port["link"]) == (guid(6), "leaf003", 1, "4xEDR")
    assert (port["full"], port["limited"]) == ([], ["green", "default"])
    heading, *rows = site.command("show", "ports").stdout.splitlines()
    assert len(rows) == 18
    assert {row.index("0x0002c9") for row in rows} == {heading.index("GUID")}
    assert site.command("show", "ports", "nobody").returncode == 2


def test_show_partitions_and_groups(site):
    assert re.search(
        r"blue +0x0010 +yes +no +- +3: node\[00001-00003\] +0\n", site.command("show", "partitions").stdout
    )
    assert re.search(rf"{guid(6)} +\d+ +limited", site.command("show", "partitions", "0x8020").stdout)
    assert 'did you mean "green"' in site.command("show", "partitions", "gren").stderr
    with Host(site.sim, shapes.host_name(2)) as host:
        _, mlid = host.join_broadcast(0x10)
    (group,) = site.json("show", "groups", mads.broadcast_mgid(0x10))["groups"]
    assert (group["mlid"], group["partition"], group["mtu"], group["rate"]) == (hex(mlid), "blue", 2048, 10)
    assert [member["guid"] for member in group["members"]["ports"]] == [guid(2)]
    assert site.json("show", "groups", hex(mlid))["groups"] == [group]
    assert site.json("show", "partitions", "Green") == site.json("show", "partitions", "0x20")


def test_the_saved_topology_draws_the_same_graph(site, tmp_path):
    (tmp_path / "fabric").write_text(site.command("show", "topology").stdout)
    offline = policysm("graph", "--policy", site.policy, "--topology", tmp_path / "fabric")
    live = drawn_text(site.command("graph").stdout)
    assert {HOSTILE[1], HOSTILE[2], "blue", "leaf003", "SM"} <= set(live)
    assert sorted(drawn_text(offline.stdout)) == sorted(text for text in live if text != "SM")


def test_lists_from_files_are_those_of_the_daemon(site, tmp_path):
    (tmp_path / "fabric").write_text(site.command("show", "topology").stdout)
    for words in ["ports", "node00006"], ["partitions", "green"]:
        offline = policysm("show", *words, "--json", "--policy", site.policy, "--topology", tmp_path / "fabric")
        assert json.loads(offline.stdout) == site.json("show", *words)


def test_promtool_accepts_the_metrics(site):
    metrics = site.command("metrics").stdout
    check = subprocess.run([paths.PROMTOOL, "check", "metrics"], input=metrics, capture_output=True, text=True)
    assert (check.returncode, check.stderr) == (0, "")
    assert 'policysm_partition_members{partition="blue",membership="full"} 3\n' in metrics
    assert "\npolicysm_healthy 1\n" in metrics
    zeros = set(re.findall(r"(?m)^policysm_(\w+) 0$", metrics))
    assert not zeros & {"subnet_up", "state_saved", "last_reload_successful", "links", "smp_window", "smp_sets_total"}


@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(site, variables, coloured):
    ours, theirs = pty.openpty()
    command = [paths.POLICYSM, "status", "--socket", site.socket]
    subprocess.run(command, stdout=theirs, env={"TERM": "xterm"} | variables, check=True)
    assert (b"\x1b[" in os.read(ours, 65536)) == coloured
    os.close(ours)
    os.close(theirs)


def test_reload_tells_what_it_did(sim):
    sm = PolicySM(sim, policy=POLICY).start()
    edited = POLICY.replace('00003]"}', '00003]"}, ' + guid(7) + ", 0x0002c903deadbeef")
    run = sm.reload(edited, "--json")
    outcome = json.loads(run.stdout)
    assert (run.returncode, outcome["result"], outcome["failed"]) == (0, "applied", [])
    assert outcome["files"] == [{"name": str(sm.policy), "sha256": hashlib.sha256(edited.encode()).hexdigest()}]
    assert [port["guid"] for port in outcome["changed"]] == [guid(7)]
    assert outcome["absent"] == ["0x0002c903deadbeef"]
    with Host(sim, shapes.host_name(7)) as host:
        assert host.has_path(shapes.host_guid(1))

    run = sm.reload(POLICY.replace("ipoib", "ipob"))
    assert run.returncode == 1
    assert f"{sm.policy}:3:27: error" in run.stderr
    assert {"reload-refused", "guid-absent"} == set(problems(sm))
    assert sm.command("status", "--strict").returncode == 1
    assert "\npolicysm_last_reload_successful 0\n" in sm.command("metrics").stdout

    crowded = "".join(f"  p{key}: {{pkey: {key:#x}, full: [{guid(7)}]}}\n" for key in range(0x100, 0x150))
    run = sm.reload(POLICY + crowded, "--json")
    assert (run.returncode, [port["guid"] for port in json.loads(run.stdout)["failed"]]) == (3, [guid(7)])
    assert sm.reload(POLICY).returncode == 0
    assert problems(sm) == {}


def test_status_says_where_it_hurts(simulate):
    fabric = shapes.fattree2(4)
    fabric.host(fabric.switches[0], "slow HCA-1", "1xEDR")
    sim = simulate(fabric)
    sim.lose(shapes.host_name(7), 100)
    sm = PolicySM(sim, policy=POLICY.replace("node00006", "gone")).start()
    stray = PolicySM(sim, shapes.host_name(4)).start(until="STANDBY")
    with Host(sim, shapes.host_name(5)) as host:
        assert host.join_broadcast(0x10)[0]
    wait_until(lambda: "foreign-sm" in problems(sm))

    found = problems(sm)
    assert set(found) == {"foreign-sm", "silent-link", "degraded-link", "matches-nothing"}
    assert (found["silent-link"]["node"]["name"], found["silent-link"]["port"]) == ("leaf003", 2)
    text = sm.command("status").stdout
    assert '"slow HCA-1" runs at 1xEDR, though both ends support 4xEDR' in text
    assert f"{sm.policy}:5:" in text
    assert re.search(r"refused-joins\n.*node00005", text)
    assert {"leaf003 port 2: silent", "leaf000 port 5: only 1xEDR", "foreign SM"} <= set(
        drawn_text(sm.command("graph").stdout)
    )

    assert stray.json("status")["master"]["guid"] == guid(0)
    assert stray.reload().returncode == 3
    assert "not the master" in stray.command("show", "groups").stderr


def test_with_its_port_down_it_says_that_and_guesses_nothing(sim):
    sim.unlink(shapes.host_name(0))
    sm = PolicySM(sim, policy=POLICY).start(until="port is down")
    assert set(problems(sm)) == {"port-down"}
    run = sm.command("show", "topology")
    assert (run.returncode, run.stdout) == (2, "")
    sim.relink(shapes.host_name(0))
    sm.wait_for("SUBNET UP")
    assert problems(sm) == {}


def test_a_new_name_is_held_until_accepted(simulate):
    first = PolicySM(simulate(), policy=POLICY).start()
    assert first.stop() == 0
    fabric = shapes.fattree2(4)
    fabric.hosts[7].desc = "node00002 HCA-2"
    sm = PolicySM(simulate(fabric), policy=POLICY)
    first.state.rename(sm.state)
    sm.start()

    assert problems(sm)["held-name"]["node"]["guid"] == guid(7)
    assert re.search(r'node00007 HCA-1 .* held +"node00002 HCA-2"', sm.command("show", "names", "--held").stdout)
    assert sm.json("show", "ports", guid(7))["ports"][0]["full"] == []
    assert sm.command("accept-names").returncode == 2
    assert sm.command("accept-names", "node00007", "nobody").returncode == 2
    run = sm.command("accept-names", "node00007")
    assert (run.returncode, '"node00007 HCA-1" is now "node00002 HCA-2"' in run.stdout) == (0, True)
    assert sm.json("show", "ports", guid(7))["ports"][0]["full"] == ["blue"]
    assert problems(sm) == {}


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("stauts", 'did you mean "status"?'),
        ("show prots", 'did you mean "show ports"?'),
        ("partitions", 'did you mean "show partitions"?'),
        ("--json status", "options follow the command"),
        ("status --jsno", "did you mean --json?"),
        ("status --json=yes", "takes no value"),
        ("status --socket", "needs a value"),
        ("status now", "too many"),
        ("graph --policy x", "--topology"),
        ("graph --detail pod", "hosts, switches, leaves or pods"),
        ("graph --policy absent.yaml --topology absent.txt", "absent.txt"),
        ("status --socket absent", "cannot reach policysmd at absent"),
    ],
)
def test_wrong_usage(words, says, tmp_path, monkeypatch):
    monkeypatch.setenv("POLICYSM_SOCKET_DIR", str(tmp_path))
    run = policysm(*words.split(), cwd=tmp_path)
    assert (run.returncode, says in run.stderr) == (2, True), run.stderr


def test_wrong_usage_is_json_wherever_that_is_asked():
    (diagnostic,) = json.loads(policysm("check", "--stirct", "site.yaml", "--json").stdout)["diagnostics"]
    assert "did you mean --strict?" in diagnostic["message"]


def test_the_manual_has_every_command_and_option():
    manual = (paths.ROOT / "man/policysm.1").read_text().replace("\\-", "-")
    for command in re.findall(r"(?m)^  ([a-z-]+(?: [a-z]+)?)", policysm("--help").stdout):
        assert command in manual
        for option in re.findall(r"(?m)^  (--[a-z0-9-]+)", policysm(*command.split(), "--help").stdout):
            assert option in manual


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("s", "show status"),
        ("show p", "partitions ports"),
        ("reload --f", "--force"),
        ("show names --he", "--held --help"),
    ],
)
def test_completion(line, offers):
    script = """. "$1"; shift; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _policysm "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
    argv = ["bash", "-c", script, "bash", paths.ROOT / "tools/package/policysm.bash", paths.POLICYSM, *line.split()]
    assert sorted(subprocess.check_output(argv, text=True).split()) == offers.split()


def test_a_plan_finds_no_change_in_a_relative_secret_file(sim, tmp_path):
    policy = POLICY + "sm: {secret_file: secret}\n"
    sm = PolicySM(sim, policy=policy)
    (sm.dir / "secret").write_text("a secret that is long enough for a test\n")
    sm.start()
    (tmp_path / "copy.yaml").write_text(policy)
    for new in (sm.policy, os.path.relpath(sm.policy), tmp_path / "copy.yaml"):
        planned = sm.json("plan", new)
        assert (planned["accepted"], planned["settings"]) == (True, [])
