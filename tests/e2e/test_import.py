"""`policysm import`, alone and against OpenSM running the same files."""

import json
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


def observe_both(simulate, config, qos_policy):
    theirs, ours = simulate(), simulate()
    opensm = OpenSM(theirs)
    opensm.partitions.write_text(PARTITIONS)
    qos_file = theirs.write("qos-policy.conf", qos_policy) if qos_policy else theirs.dir / "absent.conf"
    opensm.config.write_text(f"{config}partition_config_file {opensm.partitions}\nqos_policy_file {qos_file}\n")
    imported = policysm("import", "--config", opensm.config)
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
