"""How long another SM waits for SMInfo while the manager works, and the manager's memory. Meant for large fabrics."""

import threading
import time
from collections.abc import Callable

from lab import Host, mads

from .events import TENANTS
from .trial import FIRST_PKEY, LONGEST, Figures, Results, Trial

PAUSE = 0.002


def while_polled(trial: Trial, work: Callable[[], Figures]) -> Figures:
    """The poller is a host on the manager's own switch."""
    leaf, seat = next(host for host in trial.hosts if len(host.route) == 0).uplink
    poller = next(host for host in trial.hosts if host.route and host.uplink[0] is leaf)
    waits, over = [0.0], threading.Event()

    def poll() -> None:
        with Host(trial.sim, poller.id) as host:
            while not over.wait(PAUSE):
                start = time.monotonic()
                if host.exchange(
                    [mads.smp_mad((1, seat), mads.GET, mads.SM_INFO, 0)], mads.PERMISSIVE_LID, 0, seconds=LONGEST
                )[0]:
                    waits.append(time.monotonic() - start)

    thread = threading.Thread(target=poll)
    thread.start()
    try:
        figures = work()
    finally:
        over.set()
        thread.join()
    return figures | {"longest wait, ms": max(waits) * 1e3, "peak MiB": trial.sm.program.peak_mib()}


def run(trial: Trial) -> Results:
    sim, sm = trial.sim, trial.sm
    trial.deal(TENANTS)
    sm.configure(trial.tenants)
    yield "Cold start", while_polled(trial, lambda: trial.start(quiet=1))
    trial.tenants[FIRST_PKEY + 2].append(trial.tenants[FIRST_PKEY + 1].pop())
    sm.configure(trial.tenants)
    yield "Reload that moves one host", while_polled(trial, lambda: trial.event(sm.hang_up, "Set PKey"))
    leaf, _ = trial.fabric.hosts[-1].uplink
    port = max(port for port, (peer, _) in leaf.peers.items() if peer.is_switch)
    yield "One cable pulled", while_polled(trial, lambda: trial.event(lambda: sim.unlink(leaf.id, port), "Set LFT"))
    yield "The cable returns", while_polled(trial, lambda: trial.event(lambda: sim.relink(leaf.id, port), "Set LFT"))
