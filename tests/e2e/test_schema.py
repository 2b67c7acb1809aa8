"""The generated files are fresh, and a real JSON Schema validator agrees with `policysm check`."""

import json
import subprocess

import jsonschema
import pytest
import yaml

from lab import paths, policysm

SCHEMA = paths.ROOT / "schemas/policy.schema.json"
MANUAL = paths.ROOT / "man/policysm.yaml.5"
EVERY_KEY = paths.ROOT / "tests/fuzz/policy/every-key.yaml"
PRESETS = sorted(paths.ROOT.glob("policy/*.yaml"))
VALIDATOR = jsonschema.Draft7Validator(json.loads(SCHEMA.read_text()))

GOOD = [
    "partitions: {p: {pkey: 0x8001, full: all, limited: ~, ipoib: Yes}}",
    "partitions: {p: {pkey: '0x10', full: [[sm], 0002:c903:0010:0001, 0x1-0x5, {except: sm}]}}",
    "partitions: {p: {pkey: 1, multicast: {mtu: 4K, rate: 100 Gb/s, packet_life: 0.5 s}}}",
    "partitions: {}\nlinks: {speeds: 'edr, hdr', widths: 4x, hoq_life: unlimited}\nsm: {m_key_lease: 0}",
    "partitions: {}\nqos: {tables: {all: {vlarb_low: [1:30, '0:255'], vlarb_high: '0:4,1:0'}}}\nsa: ~",
    "partitions: {}\n.parked: &a 3\nx-parked: [1]\nsm: {priority: *a}",
]
BAD = [
    "",
    "partitions: ~",
    "partitions: []",
    "partitions: {p: {}}",
    "partitions: {p: {pkey: 0}}",
    "partitions: {p: {pkey: 0x8000}}",
    "partitions: {p: {pkey: 0x10000}}",
    "partitions: {'a b': {pkey: 1}}",
    "partitions: {p: {pkey: 1, ipoib: 1}}",
    "partitions: {p: {pkey: 1, members: [all]}}",
    "partitions: {p: {pkey: 1, multicast: {mtu: 5}}}",
    "partitions: {p: {pkey: 1, multicast: {rate: 3}}}",
    "partitions: {p: {pkey: 1, multicast: {packet_life: 18}}}",
    "partitions: {p: {pkey: 1, full: [{except: [sm]}]}}",
    "partitions: {p: {pkey: 1, full: [{hosts: a, name: b}]}}",
    "partitions: {p: {pkey: 1, full: [{hosts: a, ports: 1}]}}",
    "partitions: {p: {pkey: 1, full: [{switch: a, ports: 255}]}}",
    "partitions: {p: {pkey: 1, full: [sm, ~]}}",
    "partitions: {}\nsm: {priority: 16}",
    "partitions: {}\nsm: {peers: [{priority: 1}]}",
    "partitions: {}\nsm: {peers: [{ports: [node01]}]}",
    "partitions: {}\nsm: {smp_timeout: 200}",
    "partitions: {}\nsubnet: {lids: {0x1: 0xc000}}",
    "partitions: {}\nlinks: {speeds: [fast]}",
    "partitions: {}\nmulticast: {groups: [{mgid: 'fe80::1'}]}",
    "partitions: {}\nmulticast: {required_components: {join: [gid]}}",
    "partitions: {}\nqos: {classes: {a: {share: 5}}}",
    "partitions: {}\nqos: {tables: {all: {sl2vl: [0, 1]}}}",
    "partitions: {}\nrouting: updn",
]


def as_editors_see(text):
    return json.loads(json.dumps(yaml.safe_load(text)))


def generate(what):
    argv = [paths.BUILD / "bin/generate", what]
    return subprocess.run(argv, input=MANUAL.read_text(), capture_output=True, text=True, check=True).stdout


def test_generated_files_are_fresh():
    assert generate("schema") == SCHEMA.read_text(), "run `make generate`"
    assert generate("manual") == MANUAL.read_text(), "run `make generate`"
    VALIDATOR.check_schema(VALIDATOR.schema)


@pytest.mark.parametrize("path", [*PRESETS, EVERY_KEY], ids=lambda path: path.name)
def test_both_accept_the_shipped_policies(path):
    VALIDATOR.validate(as_editors_see(path.read_text()))
    checked = policysm("check", path, "--strict")
    assert checked.returncode == 0, checked.stderr


@pytest.mark.parametrize("text", GOOD + BAD)
def test_both_give_one_verdict(text, tmp_path):
    path = tmp_path / "policy.yaml"
    path.write_text(f"version: 1\n{text}\n")
    assert VALIDATOR.is_valid(as_editors_see(path.read_text())) == (text in GOOD)
    assert policysm("check", path).returncode == (0 if text in GOOD else 1)


def test_the_sample_has_every_key():
    names = []
    json.loads(SCHEMA.read_text(), object_hook=lambda schema: names.extend(schema.get("properties", ())) or schema)
    assert "vlarb_low" in names
    assert [name for name in names if f"{name}:" not in EVERY_KEY.read_text()] == []
