"""One manager on one fresh fabric, and how an event on it is measured."""

import time
from collections.abc import Callable, Iterator

from lab import Host, Manager, Node, Sim, Snapshot, mads, paths, wait_until
from lab.managers import Tenants

Figures = dict[str, float]  # by unit
Results = Iterator[tuple[str, Figures]]  # by work
FIRST_PKEY = 0x10
LONGEST = 900  # seconds


class Trial:
    def __init__(self, sim: Sim, manager: Manager) -> None:
        self.sim, self.sm = sim, manager
        self.fabric = Snapshot(sim)
        # ibsim attaches a client only to an adapter's first port.
        self.hosts = sorted((host for host in self.fabric.hosts if host.entry_port == 1), key=lambda host: host.guid)
        self.tenants: Tenants = {}
        self._quiet = 0.0

    def deal(self, tenants: int) -> None:
        """Split the hosts among tenants, as cards are dealt."""
        guids = sorted(host.guid for host in self.fabric.hosts)
        self.tenants = {FIRST_PKEY + t: guids[t::tenants] for t in range(tenants)}

    def members(self, pkey: int) -> list[Node]:
        guids = set(self.tenants[pkey])
        return [host for host in self.hosts if host.guid in guids]

    def start(self, *options: str, quiet: float = 0) -> Figures:
        """From now on an event is over after `quiet` seconds with no Set, or by default a third of this start."""
        start = time.monotonic()
        self.sm.start(*options, seconds=LONGEST)
        took = time.monotonic() - start
        figures = {"s": took, "CPU s": self.sm.program.cpu_seconds(), "SMPs": self.sm.sent()}
        self._quiet = max(self._quiet, 0.5, quiet or took / 3)
        self.sm.settle(self._quiet)
        return figures

    def event(self, cause: Callable[[], object], effect: str, done: Callable[[], bool] = lambda: True) -> Figures:
        """The time from the cause to the last SMP of the given kind, and the SMPs that it cost, less idle polling."""

        def work() -> int:
            sent = self.sm.program.smps()
            return sent.total() - sent["Get SwitchInfo"] - sent["Get SMInfo"]

        smps, seen, start = work(), self.sm.sent(effect), time.monotonic()
        cause()
        wait_until(lambda: self.sm.sent(effect) > seen and done(), max(30, 60 * self._quiet), effect)
        last = time.monotonic()
        while time.monotonic() - last < self._quiet:
            if (now := self.sm.sent(effect)) > seen:
                seen, last = now, time.monotonic()
            time.sleep(0.002)
        return {"s": last - start, "SMPs": work() - smps}

    def reload(self, *, ipoib: bool = True) -> Figures:
        self.sm.configure(self.tenants, ipoib=ipoib)
        return self.event(self.sm.hang_up, "Set PKey")

    def look(self) -> Figures:
        """Read the fabric back, and judge its routes."""
        before, self.fabric = self.fabric, Snapshot(self.sim)
        self.routes = self.fabric.routes()
        faults: Figures = {"broken routes": self.routes.unreachable, "credit loops": int(self.routes.credit_loop)}
        return {
            "routes moved": self.fabric.routes_moved(before),
            "pairs on busiest link": self.routes.max_link_load,
            "sound": self.routes.sound,
        } | {fault: count for fault, count in faults.items() if count}

    def is_active(self, node: Node) -> bool:
        with Host(self.sim) as host:
            return mads.number(host.smp(node.route, mads.PORT_INFO, node.entry_port), 32, 1) & 15 == 4

    def floor(self, smps: int) -> float:
        """The seconds that a sender which does nothing else needs for that many SMPs, spread over the switches."""
        routes = self.sim.dir / "routes"
        routes.write_bytes(b"".join(bytes((len(s.route), *s.route)).ljust(64, b"\0") for s in self.fabric.switches))
        return float(self.sim.tool(paths.FLOOR, smps, routes, seconds=LONGEST))
