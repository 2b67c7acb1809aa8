"""Each policysm command, offline and live, with a tenant per eight hosts."""

import functools
import statistics
import subprocess
import time
from collections.abc import Callable

from lab import OpenSM, PolicySM, mads, policysm

from .trial import FIRST_PKEY, LONGEST, Figures, Results, Trial

HOSTS_PER_TENANT, IPOIB_TENANTS, REPEATS = 8, 1000, 3  # ibsim's switches have 1,024 MLIDs
SUBJECTS = "ports", "partitions", "groups", "managers", "names", "topology"
Commands = dict[str, list[object]]  # the words that name each, and its further arguments


def timed(command: Callable[[], subprocess.CompletedProcess[str]]) -> Figures:
    times = []
    for _ in range(REPEATS):
        start = time.monotonic()
        result = command()
        times.append(time.monotonic() - start)
        if result.returncode:
            raise RuntimeError(f"{result.args} exited with {result.returncode}: {result.stderr[-500:]}")
    return {"ms": statistics.median(times) * 1e3}


def tenant_policy(trial: Trial) -> str:
    secret = trial.sim.write("secret", "known to this benchmark and to no real fabric\n")
    secret.chmod(0o600)
    lines = ["version: 1", f"sm: {{secret_file: {secret}}}", "partitions:"]
    for pkey, guids in trial.tenants.items():
        ipoib, members = str(pkey < FIRST_PKEY + IPOIB_TENANTS).lower(), ", ".join(f"{guid:#018x}" for guid in guids)
        lines.append(f"  t{pkey}: {{pkey: {pkey:#x}, tenant: true, ipoib: {ipoib}, full: [{members}]}}")
    return "\n".join(lines) + "\n"


def run(trial: Trial) -> Results:
    sim, sm = trial.sim, trial.sm
    assert isinstance(sm, PolicySM)
    trial.deal(max(2, len(trial.fabric.hosts) // HOSTS_PER_TENANT))
    for guids in trial.tenants.values():  # the manager's own port can be in no tenant
        guids[:] = [guid for guid in guids if guid != trial.fabric.hosts[0].guid]
    sm.policy.write_text(tenant_policy(trial))
    opensm = OpenSM(sim)
    opensm.configure(trial.tenants, ipoib=False)
    a, b = (f"{guid:#018x}" for guid in trial.tenants[FIRST_PKEY + 1][:2])
    trial.tenants[FIRST_PKEY + 1].append(trial.tenants[FIRST_PKEY].pop())
    changed = sim.write("changed.yaml", tenant_policy(trial))

    either: Commands = {
        "explain path": [a, b],
        "explain join": [a, mads.broadcast_mgid(FIRST_PKEY + 1)],
        "explain port": [a],
        "graph": [],
    }
    topology = sim.write("discovered.txt", sim.tool("ibnetdiscover", seconds=LONGEST))  # with ibsim's port GUIDs
    files: list[object] = ["--policy", sm.policy, "--topology", topology]
    offline: Commands = {
        "check": [sm.policy],
        "check --topology": [topology, sm.policy],
        "plan": [changed, "--from", sm.policy, "--topology", topology],
        "import": ["--partitions", opensm.partitions],
    }
    offline |= {name: arguments + files for name, arguments in either.items()}
    for name, arguments in offline.items():
        yield f"Offline: {name}", timed(functools.partial(policysm, *name.split(), *arguments))

    trial.start()
    plain = [
        "status",
        "status --json",
        "metrics",
        *(f"show {subject}" for subject in SUBJECTS),
        "accept-names --all",
        "reload",
    ]
    live: Commands = {"plan": [changed], **either, **{name: [] for name in plain}}
    for name, arguments in live.items():
        yield f"Live: {name}", timed(functools.partial(sm.command, *name.split(), *arguments))
