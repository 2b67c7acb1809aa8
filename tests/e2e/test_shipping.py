"""What users get: the installed programs, the Debian package and its unit, the guide, the demo and the benchmark."""

import itertools
import os
import re
import shlex
import socket
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from sites import BLUE, LIMITED, RED, guid, key_tables, keys

from lab import OpenSM, PolicySM, Snapshot, await_fabric, paths

STORAGE = 0x0030

pytestmark = pytest.mark.skipif(bool(os.environ.get("SANITIZE")), reason="the sanitizer build is not shipped")


def run(*argv, cwd=paths.ROOT, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "MAKEFLAGS"} | variables
    result = subprocess.run(list(map(str, argv)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def make(*arguments):
    return run("make", "--assume-old=all", *arguments)


def files_under(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def package():
    return paths.ROOT / re.search(r"in '(.*\.deb)'", make("deb", "LC_ALL=C"))[1]


def test_make_install_gives_programs_that_work_outside_the_checkout(sim, tmp_path):
    where = f"DESTDIR={tmp_path}/with space", "PREFIX=/opt/ib"
    make("install", *where)
    prefix = tmp_path / "with space/opt/ib"
    manual = {"share/man/man1/policysm.1", "share/man/man5/policysm.yaml.5", "share/man/man8/policysmd.8"}
    assert manual | {"share/bash-completion/completions/policysm"} <= files_under(prefix)
    assert "ExecStart=/opt/ib/sbin/policysmd " in (prefix / "lib/systemd/system/policysmd@.service").read_text()

    sm = PolicySM(sim, policy=(prefix / "share/policysm/policy/default.yaml").read_text())
    run(prefix / "bin/policysm", "check", sm.policy, "--topology", sim.topology, cwd=tmp_path)
    sm.binary = prefix / "sbin/policysmd"
    assert sm.start().stop() == 0
    assert Snapshot(sim).routes().sound

    make("uninstall", *where)
    assert not files_under(tmp_path)


def test_the_package_names_its_libraries_and_starts_nothing(package, tmp_path):
    assert {"libibumad3", "libyaml-0-2"} <= set(run("dpkg-deb", "--field", package, "Depends").split())
    run("dpkg-deb", "--raw-extract", package, tmp_path)
    assert re.findall(r"systemctl (\S+)", (tmp_path / "DEBIAN/postinst").read_text()) == ["daemon-reload"]
    assert not files_under(tmp_path / "etc")
    for program in "usr/bin/policysm", "usr/sbin/policysmd":
        assert not re.search("RPATH|RUNPATH", run("readelf", "--dynamic", tmp_path / program))


@pytest.mark.skipif(not (paths.ROOT / ".git").exists(), reason="it packs a commit")
def test_the_source_archive_has_the_whole_tree(tmp_path):
    make("dist", f"BUILD={tmp_path}")
    with tarfile.open(*tmp_path.glob("policysm-*.tar.gz")) as archive:
        packed = {member.name.partition("/")[2] for member in archive if not member.isdir()}
    assert packed == set(run("git", "ls-tree", "-r", "--name-only", "HEAD").splitlines())


class Machine:
    """The SM's host, as the guide sees it: its root is a scratch directory, and apt and systemd are stood in for."""

    def __init__(self, sim, package):
        self.sim, self.package, self.root = sim, package, sim.dir / "root"
        (self.root / "run/policysm").mkdir(parents=True)
        self.policysmd, self.opensm = PolicySM(sim), OpenSM(sim)
        for directory in self.root / "etc/opensm", self.root / "var/cache/opensm":
            directory.parent.mkdir(parents=True)
            directory.symlink_to(self.opensm.dir)

    def rooted(self, text):
        return re.sub(r"(?<![\w/])(?=/(etc|var|run|usr)/)", str(self.root), text)

    def follow(self, *headings):
        sections = dict(re.findall(r"(?ms)^## ([^\n]*)(.*?)(?=^## |\Z)", (paths.ROOT / "docs/guide.md").read_text()))
        script = "".join(block for name in headings for block in re.findall(r"(?s)```sh\n(.*?)```", sections[name]))
        commands = re.sub("(?m)^sudo ", "", script).splitlines()
        stand_ins = {"make": self.make, "apt": self.apt, "systemctl": self.systemctl}
        for stand_in, lines in itertools.groupby(commands, lambda line: stand_ins.get(line.partition(" ")[0])):
            if stand_in:
                for line in lines:
                    stand_in(*line.split()[1:])
            else:
                self.shell("\n".join(lines))

    def shell(self, script):
        program = self.sim.start(
            "bash",
            *("-euxo", "pipefail", "-c", f"cd {self.root}\n{self.rooted(script)}"),
            PATH=f"{self.root}/usr/bin:{self.sim.environment['PATH']}",
            POLICYSM_SOCKET_DIR=f"{self.root}/run/policysm",
        )
        assert program.wait() == 0, program.output()

    def make(self, target):
        assert target == "deb"

    def apt(self, verb, pattern):
        assert verb == "install" and self.package.match(Path(pattern).name)
        run("dpkg-deb", "--extract", self.package, self.root)

    def systemctl(self, verb, *words):
        name, _, instance = words[-1].partition("@")
        unit = (self.root / "usr/lib/systemd/system/policysmd@.service").read_text()
        commands = dict(re.findall(r"(?m)^Exec(\w+)=(.*)", unit.replace("%i", instance).replace("$$", "$")))
        match name, verb:
            case "opensm", "enable":
                self.opensm.start()
            case "opensm", "disable":
                self.opensm.kill()
            case "policysmd", "enable":
                self.start_and_await_readiness(shlex.split(self.rooted(commands["Start"])))
            case "policysmd", "disable":
                assert self.policysmd.stop() == 0
            case "policysmd", "reload":
                self.shell(commands["Reload"])
            case _:
                pytest.fail(f"no stand-in for systemctl {verb} {name}")

    def start_and_await_readiness(self, argv):
        defaults = "--policy", self.root / "etc/policysm", "--state-dir", self.root / "var/lib/policysm"
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.bind(str(self.root / "run/notify"))
            systemd.settimeout(30)
            self.policysmd.program = self.sim.start(*argv, *defaults, NOTIFY_SOCKET=systemd.getsockname())
            while b"READY=1" not in systemd.recv(4096):
                pass
        assert Snapshot(self.sim).routes().sound


@pytest.mark.parametrize("standby", [[], ["Add a standby"]], ids=["alone", "with peers"])
def test_the_guide_from_nothing(sim, package, standby):
    machine = Machine(sim, package)
    machine.follow("Install", "Bring a fabric up")
    assert keys(sim, 3) == {LIMITED, RED, STORAGE}
    machine.follow("Change the policy", "Watch it")
    assert keys(sim, 3) == {LIMITED, BLUE, STORAGE}
    machine.follow("Hold against root on a host", *standby)
    fabric = Snapshot(sim)
    assert fabric.pkeys(fabric.nodes[guid(3)])[0] == BLUE
    machine.follow("Go back to OpenSM")
    await_fabric(sim)


def test_the_guide_from_opensm_and_back(sim, package):
    machine = Machine(sim, package)
    machine.opensm.configure({0x10: [guid(1), guid(2)], 0x20: [guid(2), guid(5)]})
    # Without connect_roots, OpenSM routes no spine to another.
    machine.opensm.config.write_text("sm_priority 7\nrouting_engine updn\nconnect_roots TRUE\n")
    machine.opensm.start()
    before = Snapshot(sim)
    tables = key_tables(before)
    for steps in ["Install", "Move from OpenSM"], ["Go back to OpenSM"]:
        machine.follow(*steps)
        after = await_fabric(sim)
        assert after.lids() == before.lids()
        assert all(own == tables[port][0] for port, (own, _) in key_tables(after).items())


def test_the_demo_runs_through():
    assert "The demo is over" in run(sys.executable, "tools/demo.py")


def test_the_benchmark_runs_through():
    table = run(sys.executable, "-m", "bench", "fattree2 8", "--runs", 1, "--managers", "policysm", PYTHONPATH="tools")
    assert set(re.findall(r"sound +(\w+)", table)) == {"yes"}
    assert set(re.findall(r"failed +(\w+)", table)) == {"0"}
