"""The everyday work of a manager, in order on one fabric, with its hosts split among eight tenants."""

import random
import time

from lab import Host, mads

from .trial import FIRST_PKEY, Figures, Results, Trial

TENANTS, QUERIES, JOINS = 8, 40000, 400


def path_queries(trial: Trial) -> Figures:
    rng, members = random.Random(1), trial.members(FIRST_PKEY)
    with Host(trial.sim, members[-1].id) as host:
        queries = (
            mads.path_query(mads.gid(rng.choice(members).guid), host.gid, 0x8000 | FIRST_PKEY) for _ in range(QUERIES)
        )
        requests = [mads.sa_mad(mads.GET, mads.PATH_RECORD, *query) for query in queries]
        cpu, start = trial.sm.program.cpu_seconds(), time.monotonic()
        answers = host.exchange(requests, host.sm_lid, 1)
        took, cpu = time.monotonic() - start, trial.sm.program.cpu_seconds() - cpu
    failed = sum(not answer or mads.status(answer) != 0 for answer in answers)
    return {"us each": took / QUERIES * 1e6, "CPU us each": cpu / QUERIES * 1e6, "failed": failed}


def joins(trial: Trial) -> Results:
    joiners, statuses = trial.members(FIRST_PKEY)[:JOINS], []

    def join_all() -> None:
        for node in joiners:
            with Host(trial.sim, node.id) as host:
                statuses.append(host.join_broadcast(FIRST_PKEY)[0])

    yield f"{len(joiners)} multicast joins", trial.event(join_all, "Set MFT") | {"failed": sum(map(bool, statuses))}


def run(trial: Trial) -> Results:
    sim, sm = trial.sim, trial.sm
    trial.deal(TENANTS)
    sm.configure(trial.tenants)
    cold = trial.start() | {"peak MiB": sm.program.peak_mib()} | trial.look()
    del cold["routes moved"]
    yield "Cold start", cold | {"mean hops": trial.routes.mean_hops}
    floor = trial.floor(int(cold["SMPs"]))
    yield "Floor for as many SMPs", {"s": floor, "us each": floor / cold["SMPs"] * 1e6}

    yield "PathRecord", path_queries(trial)
    yield from joins(trial)
    trial.tenants[FIRST_PKEY + 2].append(trial.tenants[FIRST_PKEY + 1].pop())
    yield "Reload that moves one host", trial.reload()

    leaf, _ = trial.fabric.hosts[-1].uplink
    port = max(port for switch, port in trial.routes.load if switch is leaf)
    yield "One cable pulled", trial.event(lambda: sim.unlink(leaf.id, port), "Set LFT") | trial.look()
    sm.kill()
    yield "Restart with that cable out", trial.start() | trial.look()
    yield "The cable returns", trial.event(lambda: sim.relink(leaf.id, port), "Set LFT") | trial.look()
