"""ibsim, and programs that run on its nodes.

A program reaches the simulator only through a preloaded library, and the loader goes on without a library that it
cannot load. On a machine with an adapter that would put a subnet manager on the real fabric, so nothing starts until
the loader has shown that the preload takes hold of that very program.
"""

import ctypes
import functools
import itertools
import os
import re
import shutil
import signal
import stat
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Self

from . import paths
from .mads import SMP_NAMES

PATIENCE = 30.0  # seconds to wait for what should take a moment, even on a busy machine
SEARCH_PATH = os.environ.get("PATH", os.defpath) + ":/usr/sbin"  # where Debian keeps infiniband-diags
NODE_LINE = re.compile(r'^(Ca|Hca|Switch|Rt)\s+(\d+)\s+"([^"]*)"(?:\s*#\s*"([^"]*)")?', re.MULTILINE)
GREETING = re.compile(r"ibwarn: \[\d+\] sim_connect: .*\n")  # the preload's, in every program's output
PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl


def wait_until(condition: Callable[[], object], seconds: float = PATIENCE, what: str = "the condition") -> float:
    """Return how long the condition took to hold."""
    start = time.monotonic()
    while not condition():
        waited = time.monotonic() - start
        if waited > seconds:
            raise TimeoutError(f"not within {seconds} s: {what}")
        time.sleep(min(0.05, 0.002 + waited / 100))
    return time.monotonic() - start


def _die_with_parent() -> None:
    _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


@functools.cache
def _simulator_library() -> Path:
    for library in Path("/usr/lib").glob("*/umad2sim/libumad2sim.so"):
        return library
    raise RuntimeError("libumad2sim.so is missing: install libumad2sim0")


def _require_preload(program: str, environment: dict[str, str]) -> None:
    # The loader drops LD_PRELOAD for a program that gains privileges.
    if os.stat(program).st_mode & (stat.S_ISUID | stat.S_ISGID) or "security.capability" in os.listxattr(program):
        raise RuntimeError(f"refusing to start {program}: it is privileged, so it would not run on the simulator")
    listing = subprocess.run(["/usr/bin/ld.so", "--list", program], env=environment, capture_output=True, text=True)
    for library in environment["LD_PRELOAD"].split(":"):
        if listing.returncode or f"\t{library} (" not in listing.stdout:
            raise RuntimeError(f"refusing to start {program}: {library} does not load into it. {listing.stderr}")


class Program:
    """A process on a node, working in a directory of its own. Its stdout and stderr go to one file."""

    def __init__(
        self, sim: "Sim", argv: list[str], environment: dict[str, str], home: Path, prepare: Callable[[], object]
    ) -> None:
        def before_exec() -> None:
            _die_with_parent()
            prepare()

        self.sim, self.argv, self.home = sim, argv, home
        with (home / "output").open("w") as output:
            self.process = subprocess.Popen(
                argv,
                env=environment | {"MADTAP_COUNTS": str(home / "counts")},
                cwd=home,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                preexec_fn=before_exec,
            )

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def output(self) -> str:
        return GREETING.sub("", (self.home / "output").read_text(errors="replace"))

    def smps(self) -> Counter[str]:
        """SMP requests sent so far, such as {"Set LFT": 12}."""
        counts = self.home / "counts"
        raw = memoryview(counts.read_bytes() if counts.exists() else b"").cast("Q")
        names = (
            ("Set" if i >> 8 else "Get", SMP_NAMES.get(i & 0xFF, hex(i & 0xFF)), n) for i, n in enumerate(raw) if n
        )
        return Counter({f"{method} {attribute}": n for method, attribute, n in names})

    def cpu_seconds(self) -> float:
        return time.clock_gettime(~self.process.pid << 3 | 2)  # what clock_getcpuclockid gives

    def peak_mib(self) -> float:
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024

    def wait(self, seconds: float = PATIENCE) -> int:
        status = self.process.wait(seconds)
        if status < 0:
            self.sim.detach(self.process.pid)
        return status

    def kill(self) -> None:
        self.process.kill()
        self.wait()


class Sim:
    """One simulator, with a socket name and a scratch directory of its own.

    A node is named by its description or by its id in the topology. No name means the first node of the file.
    """

    def __init__(self, topology: str) -> None:
        libraries = paths.MADTAP, _simulator_library()
        self.dir = Path(tempfile.mkdtemp(prefix="lab-"))
        self.name = self.dir.name
        self.programs: list[Program] = []
        self.topology = self.write("fabric.net", topology)
        self.serial = itertools.count(1)

        # LD_PRELOAD cannot name a path with a space or a colon in it, as the checkout's may have.
        for library in libraries:
            (self.dir / library.name).symlink_to(library)
        suppressions = self.write("asan.supp", "interceptor_via_lib:libumad2sim.so\n")  # it reads past its buffer
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith(("IBSIM_", "SIM_"))
        }
        self.environment |= {"IBSIM_SOCKNAME": self.name, "PATH": SEARCH_PATH}
        self._under_preload = {
            "LD_PRELOAD": ":".join(str(self.dir / library.name) for library in libraries),
            "LD_LIBRARY_PATH": ":".join(map(str, (paths.LAB / "opensm").glob("usr/lib/*"))) or "/usr/lib",
            "ASAN_OPTIONS": f"verify_asan_link_order=0:suppressions={suppressions}",
        }

        nodes = NODE_LINE.findall(topology)
        self._ids = {desc: node_id for _, _, node_id, desc in nodes}
        switches, ports = sum(node[0] == "Switch" for node in nodes), sum(int(node[1]) + 1 for node in nodes)
        limits = {"-N": len(nodes) + 1, "-S": switches + 1, "-P": ports + 1, "-L": 0xC000}
        with (self.dir / "console").open("w") as console, (self.dir / "ibsim.log").open("w") as log:
            self.process = subprocess.Popen(
                ["ibsim", "-s", *(f"{option}{limit}" for option, limit in limits.items()), self.topology],
                env=self.environment,
                stdin=subprocess.PIPE,
                stdout=console,
                stderr=log,
                text=True,
                preexec_fn=_die_with_parent,
            )
        try:
            self._await_prompt(0, 600)
            self.console()  # the first prompt comes before the sockets are open
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for program in self.programs:
            program.process.kill()
            program.process.wait()
        self.process.kill()
        self.process.communicate()
        shutil.rmtree(self.dir)

    def write(self, name: str, text: str) -> Path:
        path = self.dir / name
        path.write_text(text)
        return path

    def node_id(self, node: str) -> str:
        return self._ids.get(node, node) if node else ""

    def _await_prompt(self, offset: int, seconds: float) -> str:
        def text() -> str:
            return (self.dir / "console").read_bytes()[offset:].decode(errors="replace")

        wait_until(lambda: text().endswith("sim> ") or self.process.poll() is not None, seconds, "ibsim's prompt")
        if self.process.poll() is not None:
            raise RuntimeError(f"ibsim exited: {text()[-300:]}{(self.dir / 'ibsim.log').read_text()[-300:]}")
        return text().removesuffix("sim> ")

    def console(self, *commands: str) -> str:
        """Run ibsim's own commands, wait until they are done, and return what they printed."""
        offset = (self.dir / "console").stat().st_size
        script = self.write("commands", "".join(command + "\n" for command in commands))
        print(f"!{script}", file=self.process.stdin, flush=True)
        return self._await_prompt(offset, PATIENCE)

    def end(self, node: str, port: int | None = None) -> str:
        """A node, or one of its ports, as console commands name it."""
        return f'"{self.node_id(node)}"' + ("" if port is None else f"[{port}]")

    def unlink(self, node: str, port: int | None = None) -> None:
        """Pull one cable, or all of a node's."""
        self.console(f"Unlink {self.end(node, port)}")

    def relink(self, node: str, port: int | None = None) -> None:
        self.console(f"ReLink {self.end(node, port)}")

    def lose(self, node: str, percent: int, port: int | None = None, attribute: int = 0) -> None:
        """Drop a share of the MADs that reach a node or port, or only of those for one attribute."""
        self.console(f"Error {self.end(node, port)} {percent} {attribute or ''}")

    def detach(self, pid: int) -> None:
        """Free a dead process's client slot and clear IsSM, as a kernel would have."""
        for client in re.findall(rf"Client (\d+): pid {pid} ", self.console("Attached")):
            self.console(f"X {client}")

    def start(
        self,
        program: object,
        *arguments: object,
        host: str = "",
        prepare: Callable[[], object] = lambda: None,
        **variables: str,
    ) -> Program:
        """Start a program on a node, with further environment variables. `prepare` runs in it just before exec."""
        path = shutil.which(str(program), path=SEARCH_PATH)
        if not path:
            raise FileNotFoundError(f"{program} is missing; `make lab` builds, installs or unpacks it")
        environment = self.environment | variables | self._under_preload
        if host:
            environment["SIM_HOST"] = self.node_id(host)
        _require_preload(path, environment)
        home = self.dir / f"program{next(self.serial)}"
        home.mkdir()
        self.programs.append(Program(self, [os.path.abspath(path), *map(str, arguments)], environment, home, prepare))
        return self.programs[-1]

    def run(self, *argv: object, host: str = "", seconds: float = PATIENCE) -> tuple[int, str]:
        """Return a program's exit status and output."""
        program = self.start(*argv, host=host)
        return program.wait(seconds), program.output()

    def tool(self, *argv: object, host: str = "", seconds: float = PATIENCE) -> str:
        """Return the output of a program that must succeed."""
        status, output = self.run(*argv, host=host, seconds=seconds)
        if status:
            raise RuntimeError(f"{' '.join(map(str, argv))} exited with {status}: {output[-2000:]}")
        return output
