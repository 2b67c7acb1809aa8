"""One way to drive either subnet manager, so that both can be given the same work."""

import json
import re
import signal
import subprocess
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Self

from . import paths
from .sim import PATIENCE, Program, Sim, wait_until

Tenants = dict[int, list[int]]  # P_Key -> port GUIDs of its full members


def policysm(*arguments: object, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    """Run the command, which opens no adapter, and return its returncode, stdout and stderr."""
    argv = [str(paths.POLICYSM), *map(str, arguments)]
    return subprocess.run(argv, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600)


class Manager(ABC):
    """An SM on one node. Its files and state outlast its process, so it can be started again."""

    program: Program

    def __init__(self, sim: Sim, host: str = "", priority: int = 0) -> None:
        self.sim, self.host, self.priority = sim, host, priority
        self.dir = sim.dir / f"manager{next(sim.serial)}"
        self.dir.mkdir()
        self.configure({})

    @abstractmethod
    def configure(self, tenants: Tenants, *, ipoib: bool = True) -> None:
        """With tenants, every port is a limited member of the default partition; without, a full one."""

    @abstractmethod
    def launch(self, *options: object) -> None:
        """Start it with further command-line options, and do not wait."""

    def start(self, *options: object, until: str = "SUBNET UP", seconds: float = PATIENCE) -> Self:
        self.launch(*options)
        self.wait_for(until, seconds=seconds)
        return self

    def log(self) -> str:
        """Since the latest start."""
        return self.program.output()

    def wait_for(self, pattern: str, *, after: int = 0, seconds: float = PATIENCE) -> str:
        """Return the first line that matches the regular expression, leaving out the log's first `after` characters."""
        line = re.compile(f"^.*(?:{pattern}).*$", re.MULTILINE)
        wait_until(
            lambda: not self.program.running or line.search(self.log(), after), seconds, f"{pattern!r} is logged"
        )
        if found := line.search(self.log(), after):
            return found[0]
        raise RuntimeError(f"the manager exited with {self.program.wait()} before {pattern!r}: {self.log()[-2000:]}")

    def hang_up(self) -> None:
        self.program.process.send_signal(signal.SIGHUP)

    def stop(self) -> int:
        """Send SIGTERM, and return the exit status."""
        self.program.process.terminate()
        return self.program.wait()

    def kill(self) -> None:
        self.program.kill()

    def sent(self, prefix: str = "") -> int:
        """SMPs since the latest start: all, or those such as "Set" or "Set LFT"."""
        return sum(n for name, n in self.program.smps().items() if name.startswith(prefix))

    def settle(self, quiet: float = 0.3) -> None:
        """Wait until it has sent no Set for a while. Where there is a condition to wait for, that is surer."""
        before = -1
        while before != (before := self.sent("Set")):
            time.sleep(quiet)


class OpenSM(Manager):
    options: tuple[str, ...] = ()

    @property
    def partitions(self) -> Path:
        return self.dir / "partitions.conf"

    @property
    def config(self) -> Path:
        """Its opensm.conf, empty until written."""
        return self.dir / "opensm.conf"

    def configure(self, tenants: Tenants, *, ipoib: bool = True) -> None:
        lines = [f"Default=0x7fff,ipoib : ALL={'limited' if tenants else 'full'}, SELF=full;"]
        for pkey, guids in tenants.items():
            lines.append(f"t{pkey}={pkey:#x}{',ipoib' * ipoib},defmember=full :\n" + ",\n".join(map(hex, guids)) + ";")
        self.partitions.write_text("\n".join(lines) + "\n")

    def launch(self, *options: object) -> None:
        self.config.touch()
        files = "-F", self.config, "-P", self.partitions, "-f", "stdout", "-d2"
        self.program = self.sim.start(
            paths.OPENSM,
            *files,
            *("-p", self.priority, *self.options, *options),
            host=self.host,
            OSM_CACHE_DIR=str(self.dir),
            OSM_TMP_DIR=str(self.dir),
        )


class TunedOpenSM(OpenSM):
    options = ("--maxsmps", "64", "-R", "ftree,updn", "--ucast_cache", "--connect_roots")


class PolicySM(Manager):
    def __init__(self, sim: Sim, host: str = "", priority: int = 0, *, policy: str | None = None) -> None:
        """`priority` goes only into the policy that `configure` writes."""
        self.binary = paths.POLICYSMD
        super().__init__(sim, host, priority)
        if policy is not None:
            self.policy.write_text(policy)

    @property
    def policy(self) -> Path:
        return self.dir / "policy.yaml"

    @property
    def state(self) -> Path:
        return self.dir / "state"

    @property
    def socket(self) -> Path:
        return self.dir / "control.sock"

    def configure(self, tenants: Tenants, *, ipoib: bool = True) -> None:
        members = "full: [sm], limited: [all]" if tenants else "full: [all]"
        lines = ["version: 1", f"sm: {{priority: {self.priority}}}", "partitions:"]
        lines.append(f"  default: {{pkey: 0x7fff, ipoib: true, {members}}}")
        for pkey, guids in tenants.items():
            members = ", ".join(f"{guid:#018x}" for guid in guids)
            lines.append(f"  t{pkey}: {{pkey: {pkey:#x}, ipoib: {str(ipoib).lower()}, full: [{members}]}}")
        self.policy.write_text("\n".join(lines) + "\n")

    def launch(self, *options: object) -> None:
        files = "--policy", self.policy, "--state-dir", self.state, "--socket", self.socket
        self.program = self.sim.start(self.binary, *files, *options, host=self.host)

    def command(self, *arguments: object) -> subprocess.CompletedProcess[str]:
        """Run `policysm ARGUMENTS` against this daemon."""
        return policysm(*arguments, "--socket", self.socket)

    def json(self, *arguments: object) -> Any:
        return json.loads(self.command(*arguments, "--json").stdout)

    def reload(self, policy: str | None = None, *options: object) -> subprocess.CompletedProcess[str]:
        """Write the policy if one is given, and return when `policysm reload` does."""
        if policy is not None:
            self.policy.write_text(policy)
        return self.command("reload", *options)
