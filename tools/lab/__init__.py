"""A simulated fabric for the tests, the demo and the benchmark. It sees a subnet manager only from outside.

    shapes     fat trees, tori, dragonflies and random fabrics, as ibnetdiscover text
    sim        ibsim, its console, and programs that run on its nodes
    mads       SMPs and SA requests as bytes
    host       sends them from any node
    audit      reads a fabric back, and judges its routes, P_Keys and trees
    managers   policysmd and OpenSM, driven alike
    paths      where the built and unpacked programs are; `make lab` puts them there

    with Sim(shapes.load("fattree2 4")) as sim:
        sm = PolicySM(sim, policy="version: 1\\npartitions: {default: {pkey: 0x7fff, full: [all]}}\\n")
        sm.start()
        assert Snapshot(sim).routes().sound
        print(sim.tool("saquery", "NR", host="node00003 HCA-1"), sm.json("status"))

Nothing here shares code, or a misreading of the wire format, with the manager that it looks at.
"""

from . import mads, paths, shapes
from .audit import Node, Snapshot, await_fabric
from .host import Host
from .managers import Manager, OpenSM, PolicySM, TunedOpenSM, policysm
from .sim import Program, Sim, wait_until

__all__ = [
    "Host",
    "Manager",
    "Node",
    "OpenSM",
    "PolicySM",
    "Program",
    "Sim",
    "Snapshot",
    "TunedOpenSM",
    "await_fabric",
    "mads",
    "paths",
    "policysm",
    "shapes",
    "wait_until",
]
