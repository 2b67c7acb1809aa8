"""The harness itself: it keeps programs on the simulator, and its audit can fail."""

import pytest

from lab import Host, OpenSM, Sim, Snapshot, mads, paths, shapes


def test_nothing_starts_without_the_preload(monkeypatch, tmp_path):
    monkeypatch.setattr(paths, "MADTAP", tmp_path / "madtap.so")
    with Sim(shapes.load("fattree2 2")) as sim, pytest.raises(RuntimeError, match="refusing to start"):
        sim.start("touch", tmp_path / "started")
    assert not (tmp_path / "started").exists()


def test_the_audit_tells_a_sound_fabric_from_a_broken_one(sim):
    assert not Snapshot(sim).routes().sound
    opensm = OpenSM(sim).start()
    assert "node00007" in sim.tool("saquery", "NR", host=shapes.host_name(3))
    opensm.kill()
    fabric = Snapshot(sim)
    assert fabric.routes().sound
    with Host(sim) as host:
        assert host.set(fabric.named("spine000").route, mads.LFT, 0, b"\xff" * 64) == 0
    assert Snapshot(sim).routes().unreachable


def test_the_audit_sees_the_credit_loop_in_shortest_paths_round_a_ring(simulate):
    sim = simulate("torus 6 1 1 1")
    OpenSM(sim).start()
    assert Snapshot(sim).routes().credit_loop
