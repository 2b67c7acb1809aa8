"""Give policysmd and OpenSM the same work on ibsim, and print medians and ratios.

Times on a simulator are mostly the cost of passing MADs, so read them as ratios; counts carry over to hardware.
"""

import argparse
import statistics
import sys
from collections import defaultdict

from lab import Manager, OpenSM, PolicySM, Sim, TunedOpenSM, shapes

from . import commands, events, waits, width
from .trial import Trial

MANAGERS: dict[str, type[Manager]] = {"opensm": OpenSM, "opensm-tuned": TunedOpenSM, "policysm": PolicySM}
PARTS = {"events": events.run, "width": width.run, "commands": commands.run, "waits": waits.run}
Samples = dict[str, list[float]]  # by manager
Table = dict[str, dict[str, Samples]]  # by work, then unit


def cell(samples: list[float]) -> str:
    if not samples:
        return "-"
    if isinstance(samples[0], bool):
        return "yes" if all(samples) else "NO"
    median = statistics.median(samples)
    return f"{median:,.0f}" if median >= 100 else f"{median:.3g}"


def ratio(theirs: list[float], ours: list[float]) -> str:
    if not theirs or not ours or isinstance(ours[0], bool) or not statistics.median(ours):
        return ""
    return cell([statistics.median(theirs) / statistics.median(ours)]) + "x"


def show(table: Table, managers: list[str]) -> None:
    peers = [name for name in managers if name != "policysm" and "policysm" in managers]
    print(f"\n{'':56}", *(f"{name:>12}" for name in managers), *(f"{'vs ' + name:>15}" for name in peers))
    for work, units in table.items():
        for row, (unit, samples) in enumerate(units.items()):
            cells = [f"{cell(samples[name]):>12}" for name in managers]
            cells += [f"{ratio(samples[name], samples['policysm']):>15}" for name in peers]
            print(f"{'' if row else work:34}{unit:22} {' '.join(cells)}".rstrip(), flush=True)


def measure(part: str, topology: str, manager: str, table: Table) -> bool:
    """Add one run's figures. A run that cannot go on keeps those that it has."""
    try:
        with Sim(topology) as sim:
            for work, figures in PARTS[part](Trial(sim, MANAGERS[manager](sim))):
                for unit, figure in figures.items():
                    table[work][unit][manager].append(figure)
    except (TimeoutError, RuntimeError) as error:
        print(f"{manager} did not finish {part}: {error}", file=sys.stderr)
        return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(
        "bench", description=__doc__, epilog=shapes.__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("fabric", help='a shape, such as "fattree3 24", or a file of ibnetdiscover output')
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--managers", nargs="+", choices=MANAGERS, default=list(MANAGERS))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=["events", "width", "commands"])
    options = parser.parse_args()
    try:
        topology = shapes.load(options.fabric)
    except (OSError, TypeError, ValueError) as error:
        parser.error(f"{options.fabric!r} is neither a shape nor a topology file: {error}")

    print(f"{options.fabric} on ibsim, medians of {options.runs}. A ratio above 1 is in policysm's favour.", flush=True)
    finished = True
    for part in options.parts:
        table: Table = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
        managers = ["policysm"] if part in ("commands", "waits") else options.managers
        for manager in managers * options.runs:  # in turn, so that a noisy minute hits all alike
            finished &= measure(part, topology, manager, table)
        show(table, managers)
    return 0 if finished else 1


sys.exit(main())
