"""`policysm import`, alone and against OpenSM running the same files."""

import json
import re
import struct

import pytest
import yaml

from lab import Host, OpenSM, PolicySM, Snapshot, mads, policysm, shapes

guid = shapes.host_guid

CONFIG = """\
# A comment
qos TRUE
sm_priority 3
subnet_timeout 0x11
max_op_vls 4
qos_sl2vl 0,1,2,3,4,5,6,7,0,1,2,3,4,5,6,7
qos_vlarb_low 0:16,1:32,2:8,3:8,4:8,5:8,6:8,7:8
qos_ca_vlarb_high 1:2
routing_engine updn,minhop
"""

PARTITIONS = f"""\
Default=0xffff, ipoib, mtu=3 : ALL, SELF=full, {guid(1):#x}=f ;
Job Data = 0x10, ipoib, defmember=full, sl=1, rate=7, Q_Key=0x1234 :
    {guid(0):#x}, {guid(1):#x}
    {guid(2):#x},   # the third node
    {guid(3):#x}=limi, {guid(4):#x}=both
    mgid=ff12:401b::16
    mgid=ff12:601b::16,mtu=2
    mgid=ff12::77,sl=3,scope=5,FlowLabel=9
    NONE ;
nokey : ALL_CAS=full, {guid(5):#x}=limited ; 0x20, sl=2 : ALL=full, ALL_SWITCHES=limited, {guid(6):#x};
nokey : {guid(7):#x}=limited, mgid=ff12:401b::2
    NONE ;
first=060, indx0, ipoib, TClass=4 : {guid(0):#x}=full, {guid(6):#x}=full, {guid(7):#x}=full;
first=060, sl=5, indx0 : NONE ;
nokey : mgid=ff12::77,scope=5
    NONE ;
"""

QOS_POLICY = f"""\
port-groups
    port-group
        name: Slow Disks
        port-guid: {guid(2):#x}-{guid(3):#x}
        port-name: "node00005 HCA-1/P1"
    end-port-group
    port-group
        name: first
        partition: first
    end-port-group
end-port-groups
qos-levels
    qos-level
        name: DEFAULT
        sl: 1
    end-qos-level
    qos-level
        name: bulk
        sl: 2
        mtu-limit: 3
        rate-limit: 6
        packet-life: 12
    end-qos-level
end-qos-levels
qos-match-rules
    qos-match-rule
        destination: "first", Slow Disks
        service-id: 0x1000-0x1fff
        qos-level-name: bulk
    end-qos-match-rule
    qos-match-rule
        source: first
        qos-class: 7-9,11
        qos-level-name: bulk
    end-qos-match-rule
end-qos-match-rules
qos-ulps
    iser : 3
    sdp, port-num 10000-20000 : 4
    ipoib : 5
    any, pkey 0x20 : 6
    srp, target-port-guid {guid(7):#x} : 7
end-qos-ulps
"""


@pytest.fixture
def run(tmp_path):
    """Import texts, given by the options' names, and return the exit status and the JSON."""

    def run_import(*flags, **texts):
        for name, text in texts.items():
            (tmp_path / name).write_bytes(text.encode())
            flags += (f"--{name.replace('_', '-')}", name)
        done = policysm("import", "--json", *flags, cwd=tmp_path)
        result = json.loads(done.stdout)
        result["tree"] = yaml.safe_load(result.get("policy", ""))
        result["codes"] = [(found["code"], found.get("line")) for found in result["diagnostics"]]
        return done.returncode, result

    return run_import


def path_record(host, target, pkey, service_id, qos_class):
    mask, record = mads.path_query(mads.gid(target), host.gid, 0x8000 | pkey)
    record = struct.pack(">Q", service_id) + record[8:] + struct.pack(">H", qos_class << 4)
    status, (reply,) = host.sa(
        mads.GET, mads.PATH_RECORD, mask | 3 * bool(service_id) | 0x4000 * bool(qos_class), record
    )
    return status or (reply[53] & 15, *reply[54:57])


def observe(sim):
    """What hosts can see of the SM's work: keys, SL2VL and arbitration tables, groups, and paths."""
    fabric, seen = Snapshot(sim), {}
    with Host(sim) as host:
        for node in fabric.nodes.values():
            seen["keys", node.desc] = fabric.keys(node), fabric.pkeys(node)[0]
        for attribute, modifier in (mads.SL2VL, 0), (mads.VL_ARB, 1 << 16), (mads.VL_ARB, 3 << 16):
            seen["table", attribute, modifier] = host.smp((), attribute, modifier)[:8].hex()
        for group in host.sa(mads.GET_TABLE, mads.MC_MEMBER_RECORD, 0)[1]:
            seen["group", group[:16].hex()] = (group[32:36] + group[38:48]).hex()
        for n in range(1, 8):
            for pkey in 0x7FFF, 0x01, 0x10, 0x20, 0x30:
                for asked in (0, 0), (0x1234, 0), (0x1060CBC, 0), (0x13000, 0), (0, 8):
                    seen["path", n, pkey, asked] = path_record(host, guid(n), pkey, *asked)
    return seen


def with_guids(text):
    """@3 stands for the GUID of host 3."""
    return re.sub(r"@(\d)", lambda found: hex(guid(int(found[1]))), text)


def section(kind, *blocks):
    return f"{kind}s\n" + "".join(f"{kind}\n{block}\nend-{kind}\n" for block in blocks) + f"end-{kind}s\n"


def ulps(lines):
    return f"qos-ulps\n{lines}\nend-qos-ulps\n"


OPEN = "Default=0x7fff, ipoib : ALL=full;\n"
THREE = OPEN + "a=0x10 : ALL=full;\nb=0x20 : @0=full, @2=full;\n"
LEVELS = section("qos-level", "name: DEFAULT\nsl: 0", "name: Fast\nsl: 1")


def fast(criteria, *groups):
    """A QoS policy that gives SL 1 to what meets the criteria."""
    rule = section("qos-match-rule", f"{criteria}\nqos-level-name: fast")
    return (section("port-group", *groups) if groups else "") + LEVELS + rule


def opensm_with(sim, config, qos_policy, partitions):
    opensm = OpenSM(sim)
    opensm.partitions.write_text(with_guids(partitions))
    qos_file = sim.write("qos-policy.conf", with_guids(qos_policy)) if qos_policy else sim.dir / "absent.conf"
    opensm.config.write_text(f"{config}partition_config_file {opensm.partitions}\nqos_policy_file {qos_file}\n")
    return opensm


def observe_both(simulate, config, qos_policy, partitions=PARTITIONS, flags=()):
    theirs, ours = simulate(), simulate()
    opensm = opensm_with(theirs, config, qos_policy, partitions)
    imported = policysm("import", "--config", opensm.config, *flags)
    assert imported.returncode == 0, imported.stderr
    opensm.start()
    PolicySM(ours, policy=imported.stdout).start()
    return observe(theirs), observe(ours)


@pytest.mark.parametrize(
    ("config", "qos_policy"), [(CONFIG, QOS_POLICY), (CONFIG, ""), ("", "")], ids=["QoS policy", "QoS", "no QoS"]
)
def test_hosts_see_the_same_fabric_as_under_opensm(simulate, config, qos_policy):
    theirs, ours = observe_both(simulate, config, qos_policy)
    assert sum(key[0] == "group" for key in theirs) == 5
    assert ours == theirs


QOS_CASES = {
    "names in another case": fast("destination: slowdisks", "name: Slow Disks\nport-guid: @2"),
    "the first of two names": fast("destination: disks", "name: Disks\nport-guid: @1", "name: disks\nport-guid: @2")
    + section("qos-level", "name: fast\nsl: 2", "name: default\nsl: 3"),
    "wrapped lines": fast(
        "use: a remark,\ndestination: x,\n  y\nservice-id:\n  0x1000 -\n  0x1fff",
        "name: x\nuse: a long\n  remark\nport-guid: @1, # one\n\n  @2\n  , @3",
        "name: y\nport-guid: @5",
    )
    + ulps("any, target-port-guid @6,\n  @7\n  : 4"),
    "a comma in quotes": fast('destination: "x,y", z', 'name: "x,y"\nport-guid: @1', "name: z\nport-guid: @2"),
    "the last default": ulps("default: 3\ndefault: 4") + ulps("default: 2"),
    "a level before a default": ulps("default: 3") + fast("qos-class: 8"),
    "P_Keys across the top bit": fast("pkey: 0x6000-0x8015"),
    "P_Keys from zero": fast("pkey: 0x8000-0x8010"),
    "a group by such P_Keys": fast("destination: x", "name: x\npkey: 0x30-0x8018"),
    "a partition in another case": fast("destination: x", "name: x\npartition: A, b"),
}


@pytest.mark.parametrize("case", QOS_CASES)
def test_a_qos_policy_is_read_as_opensm_reads_it(simulate, case):
    theirs, ours = observe_both(simulate, CONFIG, QOS_CASES[case], THREE)
    assert any(path[0] for key, path in theirs.items() if key[0] == "path" and isinstance(path, tuple))
    assert ours == theirs


PARTITION_CASES = {
    "indx0, the lower key last": "b=0x20, indx0 : @1, @2; a=0x10, indx0 : @2, @3;",
    "indx0, wholly overridden": "a=0x10, indx0 : @1, @2; b=0x20, indx0 : ALL;",
    "indx0, given back": "a=0x10, indx0 : @1; b=0x20, indx0 : @2; Default=0x7fff, indx0 : @1;",
    "indx0, withdrawn": "a=0x10, indx0 : @1; b=0x20, indx0 : @1; b=0x20 : ALL;",
    "an empty defmember": "a=0x10, defmember= : @0, @1;",
    "one name for three keys": "a=0x20 : @1; a=0x110 : @2; a=0x30 : @3; a : @4;",
    "names that are not found": f"{'n' * 32}=0x10 : @1; {'n' * 32} : @2; default : @3;",
}


@pytest.mark.parametrize("case", PARTITION_CASES)
def test_partitions_are_read_as_opensm_reads_them(simulate, case):
    theirs, ours = observe_both(simulate, "", "", OPEN + PARTITION_CASES[case] + "\n")
    assert len(theirs["keys", shapes.host_name(1)][0]) > 1
    assert ours == theirs


def test_a_flag_that_opensm_skips_is_a_loss(simulate, run):
    partitions = OPEN + "a=0x10, ipoib, sl=2, sl=16, mtu, FlowLabel=0x100000 : ALL=full;\n"
    status, result = run(partitions=partitions)
    assert (status, result["losses"]) == (1, 3)
    theirs, ours = observe_both(simulate, CONFIG, "", partitions, ["--accept-losses"])
    assert ours == theirs


@pytest.mark.parametrize(
    ("partitions", "theirs_first"),
    [
        ("a=0x10, indx0 : @1, @2; b=0x20, indx0 : @2, @3;", 0x20),
        ("a=0x10, indx0 : ALL; b=0x20, indx0 : @2;", 0x20),
        ("a=0x10, indx0 : @1; a=0x10 : @2;", 0xFFFF),
        ("a=0x10, indx0 : @1, @2; Default=0x7fff, indx0 : @2=full;", 0xFFFF),
    ],
)
def test_an_index_0_that_no_policy_can_give_is_a_loss(simulate, run, partitions, theirs_first):
    status, result = run(partitions=with_guids(OPEN + partitions))
    assert (status, result["losses"]) == (1, 1)
    assert f"such as {guid(2):#018x}" in result["policy"]
    theirs, ours = observe_both(simulate, "", "", OPEN + partitions + "\n", ["--accept-losses"])
    differing = {key: (theirs[key][1], ours[key][1]) for key in theirs if theirs[key] != ours[key]}
    assert differing == {("keys", shapes.host_name(2)): (theirs_first, 0x10)}


def test_a_path_with_no_pkey_is_in_the_partition_at_index_0(simulate):
    sims = simulate(), simulate()
    opensm = opensm_with(sims[0], "qos TRUE\n", "", OPEN + "io=0x10, sl=3 : ALL=full;\n").start()
    PolicySM(sims[1], policy=policysm("import", "--config", opensm.config).stdout).start()
    answers = []
    for sim in sims:
        with Host(sim) as host:
            _, (path,) = host.sa(mads.GET, mads.PATH_RECORD, *mads.path_query(mads.gid(guid(1)), host.gid))
            answers.append((int.from_bytes(path[50:52]), path[53] & 15))
    assert answers == [(0x8010, 3), (0xFFFF, 0)]


@pytest.mark.parametrize(
    ("option", "text", "line", "cause"),
    [
        ("partitions", "secret=0x10 : @1\nall=0x20 : @2;\n", 2, "semicolon may be missing"),
        ("partitions", "secret=0x10 : @1\na=0x20, ipoib : @2;\n", 2, "semicolon may be missing"),
        ("partitions", "secret=0x10 : @1, self=0x20 : @2;\n", 1, "semicolon may be missing"),
        ("partitions", "secret=0x10 : @1, a;\n", 1, "not a member"),
        ("partitions", "a=0x10 : @1;;\n", 1, "ends no rule"),
        ("partitions", "a=0x10 : @1; ;\n", 1, "ends no rule"),
        ("qos_policy", section("qos-level", "name: DEFAULT\nmtu-limit: 3"), 2, "no SL"),
        ("qos_policy", section("qos-level", "name: DEFAULT\nsl: 1\nsl: 2"), 5, "already has sl"),
        ("qos_policy", section("qos-level", "name: DEFAULT\nuse:\nsl: 1"), 4, "no value"),
        ("qos_policy", section("qos-level", "name:\nsl: 1"), 3, "no value"),
        ("qos_policy", LEVELS.removesuffix("end-qos-levels\n"), 1, "never closed"),
        ("qos_policy", "qos-level\nname: DEFAULT\nsl: 1\nend-qos-level\n", 1, "outside its section"),
        ("qos_policy", section("port-group") + LEVELS, 1, "empty"),
        ("qos_policy", ulps("# default: 1") + LEVELS, 1, "empty"),
        ("qos_policy", ulps("default, pkey 1 : 1"), 2, "not a ULP"),
        ("qos_policy", fast("source: x", "name: x\nport-guid: @1,\n\n  @2,\n  node3"), 7, "not a number"),
        ("qos_policy", fast("source: x", 'name: x\nport-name: "a/P1"\n  @2'), 4, "not a port's name"),
    ],
)
def test_what_opensm_rejects_is_refused_with_its_cause(sim, run, option, text, line, cause):
    status, result = run("--accept-losses", **{option: with_guids(text)})
    assert (status, result["tree"]) == (1, None)
    (error,) = (found for found in result["diagnostics"] if found["code"] == "opensm-syntax")
    assert (error["line"], cause in error["message"]) == (line, True)
    texts = {"qos_policy": "", "partitions": OPEN, option: text}
    log = opensm_with(sim, "qos TRUE\n", **texts).start().program.output()
    assert ("PARSE ERROR" if option == "partitions" else "Failed parsing QoS policy") in log


def test_a_rule_named_as_a_keyword_is_not_taken_for_members(run):
    """OpenSM would put every port in the first partition."""
    status, result = run(partitions="secret=0x10 : 0x1\nALL=0x20 : 0x2;\n")
    assert (status, result["codes"]) == (1, [("opensm-syntax", 2)])


def test_virtual_ports_are_a_loss(run):
    partitions = "a=0x10 : ALL_VCAS=full, 0x1=full;"
    assert run(partitions=partitions)[0] == 1
    status, result = run("--accept-losses", partitions=partitions)
    assert (status, result["losses"], result["tree"]["partitions"]["a"]) == (0, 1, {"pkey": 0x10, "full": [1]})


@pytest.mark.parametrize(
    ("option", "text", "code", "line"),
    [
        ("config", "LMC 1\n", "letter-case", 1),
        ("qos_policy", LEVELS.replace("sl: 1", "SL: 1"), "letter-case", 8),
        ("qos_policy", ulps("default : 0\nipoib, pkey 0x10 : 1"), "ipoib-members", 3),
        ("partitions", "default : ALL=full;\n", "other-name", 1),
        ("partitions", "a=1 : ALL\n  ;\n", "lone-semicolon", 2),
        ("partitions", "a=1 : " + "0x1234, " * 600 + ";\n", "long-line", 1),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_opensm_may_have_misread_is_pointed_out(run, option, text, code, line):
    status, result = run(**{option: text})
    assert status == 0
    assert (code, line) in result["codes"]


def test_both_keys_go_to_the_same_ports(simulate):
    """Only sets of keys are compared: with this option OpenSM hides groups, and can leave index 0 empty."""
    theirs, ours = observe_both(simulate, "allow_both_pkeys TRUE\n", "")
    assert {0x8010, 0x0010} <= theirs["keys", shapes.host_name(4)][0]
    assert all(ours[key][0] == theirs[key][0] for key in theirs if key[0] == "keys")


def test_the_policy_is_one_to_keep(run):
    team = ", ".join(hex(guid(n)) for n in range(4))
    status, result = run(
        partitions=f"a=1,ipoib,mtu=5,def=full: {team}; b=2: {team}; c=3: 0x11, 0x12,\n0x13\n0x20 # nfs\n;"
    )
    assert status == 0
    assert result["policy"].endswith(f"""
version: 1

port_groups:
  a_ports: [{", ".join(f"{guid(n):#018x}" for n in range(4))}]

partitions:
  default: {{pkey: 0x7fff, full: [sm], limited: [all]}}
  a: {{pkey: 0x0001, ipoib: true, multicast: {{mtu: 4096}}, full: [a_ports]}}
  b: {{pkey: 0x0002, limited: [a_ports]}}
  c:
    pkey: 0x0003
    limited:
      - 0x0000000000000011-0x0000000000000013
      - 0x0000000000000020  # nfs
""")


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "admin@sm1:~$ sudo cat /etc/opensm/file\n" + text.replace("\n", " \t\n\n").rstrip(),
        str.upper,
        str.lower,
    ],
    ids=["windows", "pasted", "upper", "lower"],
)
def test_files_import_as_people_save_them(run, resave):
    texts = {"config": CONFIG, "partitions": PARTITIONS, "qos_policy": QOS_POLICY}
    resaved = run(**{name: resave(text) for name, text in texts.items()})[1]
    assert resaved["policy"].lower() == run(**texts)[1]["policy"].lower()


def test_every_key_gets_a_verdict_and_losses_need_consent(run):
    config = {
        "lmc 2": "translated",
        "force_link_speed_ext 3": "translated",
        "sm_sl 0": "default",
        "sharp_enabled 1": "default",
        "log_file /var/log/opensm.log": "not needed",
        "part_enforce off": "unsupported",
        "no_such_key 1": "unsupported",
        "virt_enabled 2": "lost",
        "routing_engine ar_ftree": "lost",
        "sm_priority {{ priority }}": "lost",
    }
    status, result = run(config="\n".join(config))
    verdicts = {found["line"]: "lost" if found["loss"] else found["verdict"] for found in result["verdicts"]}
    assert verdicts == dict(enumerate(config.values(), 1))
    assert (status, result["losses"], result["policy"].count("# Not carried over")) == (1, 3, 3)
    assert result["tree"]["subnet"] == {"lmc": 2}
    assert result["tree"]["links"] == {"speeds": ["SDR", "DDR", "QDR", "FDR", "EDR"]}
    status, accepted = run("--accept-losses", config="\n".join(config))
    assert (status, accepted["policy"]) == (0, result["policy"])


def test_keys_are_never_printed(run):
    config = "m_key 0x5ec2e71\nsm_key 0x5ec2e72\nsa_key 0x5ec2e7x\nvs_key_x 0x5ec2e7\nm_key_lease_period 60\n"
    status, result = run("--accept-losses", config=config)
    files = {"m_key_file": "/etc/policysm/m_key", "sm_key_file": "/etc/policysm/sm_key"}
    assert (status, result["tree"]["sm"]) == (0, {**files, "m_key_protection": 0, "m_key_lease": "60s"})
    assert "5ec2e7" not in json.dumps(result)
    for option in "config", "partitions", "qos_policy", "guid2lid", "node_name_map":
        status, result = run(**{option: config + "m_key=0x5ec2e7\n"})
        assert status == 1
        assert "5ec2e7" not in json.dumps(result)


def test_lids_and_names_carry_over(run):
    lids = f"{guid(1):#018x} 0x0004 0x0004\n\n{guid(1):#x} 0x5 0x5\n\n0x7 0x4 0x4\n0x8 0x0 0x0\n0x9 0xc000 0xc000\n"
    status, result = run(guid2lid=lids, node_name_map='# spines\n0x10 "Bob\'s spine" # old\n0x11 leaf 1\n0x10 other\n')
    assert status == 0
    assert result["tree"]["subnet"]["lids"] == {guid(1): 4}
    assert result["tree"]["names"]["nodes"] == {0x10: "Bob's spine", 0x11: "leaf 1"}


def test_a_command_above_the_config_is_passed_over(run):
    status, result = run(config="$ grep -v '^#' /etc/opensm/opensm.conf\nlmc 1\n")
    assert (status, result["tree"]["subnet"]) == (0, {"lmc": 1})


def test_an_unfinished_rule_is_taken_and_pointed_out(run):
    status, result = run(partitions="a=1 : ALL;\nb=2 : 0x2")
    assert (status, result["tree"]["partitions"]["b"]["limited"]) == (0, [2])
    assert ("truncated", 2) in result["codes"]


def test_a_lane_that_opensm_starves_is_fed(run):
    status, result = run(
        config="qos TRUE\nqos_vlarb_low 1:8\n", qos_policy="qos-ulps\ndefault: 0\nrds: 2\nend-qos-ulps\n"
    )
    assert (status, result["tree"]["qos"]["tables"]["all"]["vlarb_low"]) == (0, "1:8,2:1")


@pytest.mark.parametrize(
    ("option", "text", "line"),
    [
        ("partitions", "a=1 : ALL\nb=2 : ALL;\n", 2),
        ("partitions", "a=1;\n", 1),
        ("partitions", "\na=1 : node01;\n", 2),
        ("partitions", "a=1, ipoib, mtu=4096 : ALL;\n", 1),
        ("partitions", "a=0x10001 : ALL;\n", 1),
        ("qos_policy", "qos-ulps\ndefault : 0\n", 1),
        ("qos_policy", "qos-ulps\ndefault : 0\nnfs : 1\nend-qos-ulps\n", 3),
        ("qos_policy", "qos-match-rule\nqos-level-name: nowhere\nend-qos-match-rule\n", 2),
        ("guid2lid", "0x1 0x1\n", 1),
    ],
)
def test_a_file_that_opensm_would_reject_gives_no_policy(run, option, text, line):
    status, result = run("--accept-losses", **{option: text})
    assert (status, result["tree"]) == (1, None)
    assert ("opensm-syntax", line) in result["codes"]


def test_no_break_spaces_are_named_as_the_cause(run):
    status, result = run(partitions="a=1 :\u00a0ALL;\n")
    assert status == 1
    assert "no-break spaces" in result["diagnostics"][0]["fix"]


@pytest.mark.parametrize("config", ["lmc 1\n", "partition_config_file /nonexistent/partitions.conf\n"])
def test_partitions_beside_the_config_are_not_missed(run, tmp_path, config):
    assert "# No partitions were found" in run(config=config)[1]["policy"]
    (tmp_path / "partitions.conf").write_text("a=1 : ALL;\n")
    assert run(config=config)[1]["tree"]["partitions"]["a"] == {"pkey": 1, "limited": ["all"]}


def test_a_missing_file_is_trouble():
    assert policysm("import", "--partitions", "/nonexistent").returncode == 2
    assert policysm("import").returncode == 2
