"""The SA, as osmtest and saquery see it under the default settings."""

import pytest

from lab import PolicySM, paths, shapes

CLIENT = shapes.host_name(3)


def osmtest(sim, flow):
    inventory = sim.dir / "inventory"
    options = "-g", hex(shapes.host_guid(3)), "-i", inventory, "-l", "stdout", "-t", 500, "-w", 1
    return sim.tool(paths.OSMTEST, "-f", flow, *options, host=CLIENT, seconds=120)


@pytest.fixture(scope="module")
def fabric(simulate_once):
    sim = simulate_once()
    PolicySM(sim).start()
    return sim


@pytest.mark.parametrize("flow", "cameqt")
def test_osmtest_passes(fabric, flow):
    if flow != "c" and not (fabric.dir / "inventory").exists():
        osmtest(fabric, "c")
    assert " PASS" in osmtest(fabric, flow)


@pytest.mark.parametrize(
    ("arguments", "text", "count"),
    [
        ("CPI", "Capability mask 2", 1),
        ("NR", "NodeRecord dump", 14),
        ("PIR", "PortInfoRecord dump", 38),
        ("SL2VL", "SL2VLTableRecord dump", 158),
        ("PKTR --smkey 1", "PKeyTableRecord dump", 38),
        ("VLAR", "VLArbTableRecord dump", 152),
        ("IIR", "InformInfoRecord dump", 0),
        ("LR", "LinkRecord dump", 32),
        ("SR --smkey 1 0", "ServiceRecord dump", 0),
        ("PR", "PathRecord dump", 196),
        ("MCMR", "MCMember Record dump", 1),
        ("LFTR", "LFT Record dump", 6),
        ("MFTR", "MFT Record dump", 6),
        ("GIR", "GUIDInfo Record dump", 38),
        ("SWIR", "SwitchInfoRecord dump", 6),
        ("SMIR", "SMInfoRecord dump", 1),
        ("-s", "EndPortLid", 1),
        ("-g", "ff12:401b:ffff::ffff:ffff", 1),
        ("--src-to-dst 1:2", "PathRecord dump", 1),
    ],
)
def test_saquery_lists(listed, arguments, text, count):
    assert listed.tool("saquery", *arguments.split(), host=CLIENT).count(text) == count


@pytest.fixture(scope="module")
def listed(simulate_once):
    sim = simulate_once()
    PolicySM(sim).start()
    return sim
