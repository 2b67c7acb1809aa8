"""Fixtures for end-to-end tests on ibsim. tools/lab/__init__.py is the tour of the harness.

Run one file with `make e2e PYTEST_FLAGS=tests/e2e/test_NAME.py`, or after `make lab` with plain pytest.
"""

import contextlib
import re

import pytest

from lab import PolicySM, Sim, shapes

SANITIZER_REPORT = re.compile(r"ERROR: \w+Sanitizer|: runtime error: ")


@contextlib.contextmanager
def simulators():
    """Yield a function that starts ibsim on a shape's name, a shapes.Fabric, or the path or text of a topology."""
    with contextlib.ExitStack() as stack:
        started = []

        def start(fabric="fattree2 4"):
            text = fabric.text() if isinstance(fabric, shapes.Fabric) else str(fabric)
            started.append(stack.enter_context(Sim(text if "\n" in text else shapes.load(text))))
            return started[-1]

        start.started = started
        yield start
        for program in (program for sim in started for program in sim.programs):
            assert not SANITIZER_REPORT.search(program.output()), program.output()[-6000:]


@pytest.fixture
def simulate():
    with simulators() as start:
        yield start


@pytest.fixture(scope="module")
def simulate_once():
    """The same, for a fixture that a file's tests share."""
    with simulators() as start:
        yield start


@pytest.fixture
def sim(simulate):
    """Hosts node00000 to node00007, on ports 1-2 of leaf000 to leaf003, whose ports 3-4 lead to spine000-001."""
    return simulate()


@pytest.fixture
def sm(sim):
    """policysmd on node00000, with the subnet up and everyone a full member of the default partition."""
    return PolicySM(sim).start()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """Show the managers' logs beside a failure."""
    report = (yield).get_result()
    if report.failed and report.when != "teardown":
        starters = [item.funcargs[name] for name in ("simulate", "simulate_once") if name in item.funcargs]
        for program in (program for start in starters for sim in start.started for program in sim.programs):
            if program.argv[0].endswith(("policysmd", "opensm")):
                report.sections.append((f"{program.argv[0]} in {program.home.name}", program.output()[-6000:]))
