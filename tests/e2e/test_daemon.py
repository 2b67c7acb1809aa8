"""policysmd as a process: its options, socket, state directory, log, and what it tells systemd."""

import contextlib
import fcntl
import hashlib
import json
import os
import re
import signal
import socket
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from lab import PolicySM, paths, policysm, shapes, wait_until


def connect(sm):
    client = socket.socket(socket.AF_UNIX)
    client.settimeout(30)
    client.connect(str(sm.socket))
    return client


def files_of(sm):
    return "--policy", sm.policy, "--state-dir", sm.state, "--socket", sm.socket


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (["--polcy", "x"], "did you mean --policy?"),
        (["--policy"], "needs a value"),
        (["site.yaml"], "--policy PATH"),
        (["--guid", "mlx5_0"], "takes a port GUID"),
        (["--guid", "0x1", "--ca", "mlx5_0"], "not both"),
        (["--port", "-1"], "takes a port's number"),
    ],
)
def test_wrong_usage(simulate_once, options, says):
    sim = simulate_once.started[0] if simulate_once.started else simulate_once()
    status, output = sim.run(paths.POLICYSMD, *options)
    assert (status, says in output) == (2, True), output


def test_a_port_that_is_not_there_is_answered_with_those_that_are(sim):
    status, output = sim.run(paths.POLICYSMD, *files_of(PolicySM(sim)), "--guid", "0x1234")
    assert status == 1
    assert f"port 1 ({shapes.host_guid(0):#018x})" in output


def test_once_configures_and_exits(sim):
    sm = PolicySM(sim)
    sm.launch("--once", "--guid", hex(shapes.host_guid(0)))
    assert sm.program.wait() == 0
    assert re.search(r"(?m)^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3} .*SUBNET UP", sm.log())
    assert not sm.socket.exists()


def test_a_policy_of_several_files_has_the_digest_of_their_digests(sim):
    sm = PolicySM(sim)
    texts = [sm.policy.read_bytes(), b"subnet: {lmc: 0}\n"]
    sm.policy.unlink()
    sm.policy.mkdir()
    for number, text in enumerate(texts):
        (sm.policy / f"{number}.yaml").write_bytes(text)
    lines = "".join(hashlib.sha256(text).hexdigest() + "\n" for text in texts)
    assert sm.start().json("status")["policy"]["sha256"] == hashlib.sha256(lines.encode()).hexdigest()


def test_a_bad_first_policy_touches_nothing(sim):
    sm = PolicySM(sim, policy="version: 1\npartitons: {}\n")
    sm.launch()
    assert sm.program.wait() == 1
    assert "policy.yaml:2:1: error" in sm.log()
    assert sm.sent() == 0


def test_state_and_socket_have_one_owner(sim, sm):
    assert stat.S_IMODE(sm.socket.stat().st_mode) == 0o600
    precious = sim.write("precious", "keep me")
    for state, path, says in [
        (sm.state, sim.dir / "other.sock", "another policysmd uses the state directory"),
        (sim.dir / "other", sm.socket, "another daemon is listening there"),
        (sim.dir / "other", precious, "is no socket"),
        (sim.dir / "other", sim.dir / ("long" * 30), "too long"),
        (precious, sim.dir / "other.sock", "cannot use the state directory"),
    ]:
        files = "--policy", sm.policy, "--state-dir", state, "--socket", path
        status, output = sim.run(paths.POLICYSMD, *files, host=shapes.host_name(3))
        assert (status, says in output) == (1, True), output
    assert precious.read_text() == "keep me"
    assert sm.json("status")["state"] == "master"

    sm.kill()
    assert sm.command("status").returncode == 2
    assert sm.start().json("status")["subnet_up"]
    assert sm.stop() == 0
    assert not sm.socket.exists()


def test_the_command_finds_the_only_daemon(sim, monkeypatch):
    directory = sim.dir / "run"
    monkeypatch.setenv("POLICYSM_SOCKET_DIR", str(directory))

    def start(host):
        sm = PolicySM(sim)
        files = "--policy", sm.policy, "--state-dir", sm.state
        sm.program = sim.start(sm.binary, *files, host=shapes.host_name(host), POLICYSM_SOCKET_DIR=str(directory))
        sm.wait_for("SUBNET UP|STANDBY")
        return sm

    assert "no policysmd has a socket" in policysm("status").stderr
    start(0)
    assert policysm("status").returncode == 0
    second = start(5)
    refusal = policysm("status")
    assert refusal.returncode == 2
    assert all(f"{shapes.host_guid(n):#018x}.sock" in refusal.stderr for n in (0, 5))
    second.kill()
    assert policysm("status").returncode == 0


def test_stuck_and_garbled_clients_stall_nothing(sm):
    with contextlib.ExitStack() as stack:
        for _ in range(70):
            stack.enter_context(connect(sm)).sendall(b"stat")
        assert sm.json("status")["subnet_up"]
    for request in b"\0\xff\n", b"status\n[", b"reload\n[]", b"reload", b"no-such-verb\n{}", b"x" * (40 << 20):
        with connect(sm) as client:
            with contextlib.suppress(ConnectionError):
                client.sendall(request)
                client.shutdown(socket.SHUT_WR)
            answer = json.loads(client.recv(65536))
        assert answer["status"] == 2
    with connect(sm) as client:  # it leaves before the answer
        client.sendall(b"reload\n{}")
    assert sm.reload().returncode == 0


def test_many_commands_at_once_are_all_answered(sm):
    with ThreadPoolExecutor(24) as pool:
        runs = list(pool.map(sm.command, ["reload", "reload", "status"] * 12))
    assert [run.stderr for run in runs if run.returncode] == []


def test_signals_to_every_process_of_that_name_cost_no_answer(sm):
    children = Path(f"/proc/{sm.program.process.pid}/task/{sm.program.process.pid}/children")
    with connect(sm) as client:
        unknown = [f"no-{n}-{'x' * 400}" for n in range(1000)]  # more errors than a socket holds, so the child waits
        client.sendall(b"show ports\n" + json.dumps({"only": unknown}).encode())
        client.shutdown(socket.SHUT_WR)
        answer = client.recv(1)
        for number in signal.SIGHUP, signal.SIGUSR1:
            os.kill(int(children.read_text()), number)
        answer += b"".join(iter(lambda: client.recv(65536), b""))
    assert len(json.loads(answer)["diagnostics"]) == len(unknown)


@pytest.mark.parametrize("log", ["blocked", "broken", "closed"])
def test_a_log_that_fails_costs_nothing(sim, log):
    sm = PolicySM(sim)
    reading, writing = os.pipe()
    with open(reading, "rb") as reader, open(writing, "wb", buffering=0) as writer:
        writer.write(bytes(fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ)))
        spoil = (lambda: os.close(2)) if log == "closed" else (lambda: os.dup2(writing, 2))
        sm.program = sim.start(sm.binary, *files_of(sm), host=shapes.host_name(0), prepare=spoil)
        if log == "broken":
            reader.close()
        wait_until(lambda: sm.json("status").get("subnet_up"))
        assert sm.reload().returncode == 0
        assert sm.stop() == 0


def test_a_file_that_hangs_does_not_keep_it_from_stopping(sm):
    with sm.policy.open("r+") as policy:
        # Opening a leased file blocks, and the signal that says so is one that is ignored.
        fcntl.fcntl(policy, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(policy, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        sm.hang_up()
        wait_until(lambda: fcntl.fcntl(policy, fcntl.F_GETLEASE) != fcntl.F_WRLCK)
        assert sm.json("status")["subnet_up"]
        assert sm.stop() == 1
    assert "stopping without waiting any longer" in sm.log()


def test_systemd_hears_of_readiness_reloads_and_stopping(sim):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(sim.dir / "notify"))
        systemd.settimeout(30)
        master, standby = PolicySM(sim), PolicySM(sim)
        for sm, host, state in (master, 0, "master"), (standby, 5, "standby"):
            sm.program = sim.start(
                sm.binary, *files_of(sm), host=shapes.host_name(host), NOTIFY_SOCKET=systemd.getsockname()
            )
            assert systemd.recv(4096) == b"READY=1"
            assert sm.json("status")["state"] == state
        master.hang_up()
        assert re.fullmatch(rb"RELOADING=1\nMONOTONIC_USEC=\d+", systemd.recv(4096))
        assert systemd.recv(4096).startswith(b"READY=1\n")
        assert standby.stop() == 0
        assert systemd.recv(4096) == b"STOPPING=1"


def test_the_manual_has_every_option():
    manual = (paths.ROOT / "man/policysmd.8").read_text().replace("\\-", "-")
    usage = subprocess.run([paths.POLICYSMD, "--help"], capture_output=True, text=True, check=True).stdout
    assert {option for option in re.findall(r"--[a-z-]+", usage) if option not in manual} == set()
