"""`make demo`: examples/lab on a simulated fabric. Each claim is checked, so a demo that ends has shown them all."""

import os
import shlex
import sys
import textwrap

from lab import PolicySM, Sim, Snapshot, paths, policysm

SITE = paths.ROOT / "examples/lab"


def say(text: str) -> None:
    text = textwrap.fill(text, 100)
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n{text}")


def show(command: str, output: str) -> None:
    print(textwrap.indent(f"\n{command}\n{output.rstrip() or '(nothing)'}", "    "), flush=True)


def expect(holds: object, claim: str) -> None:
    if not holds:
        sys.exit(f"The demo failed: it is not so that {claim}.")


class Demo:
    def __init__(self, sim: Sim) -> None:
        self.sim, self.sm = sim, PolicySM(sim, policy=(SITE / "policy.yaml").read_text())
        (self.sm.dir / "topology.txt").symlink_to(SITE / "topology.txt")
        os.environ["POLICYSM_SOCKET_DIR"] = str(self.sm.dir)

    def command(self, line: str, status: int = 0) -> None:
        result = policysm(*shlex.split(line), cwd=self.sm.dir)
        show(f"head$ policysm {line}", (result.stderr + result.stdout).replace(f"{self.sm.dir}/", ""))
        expect(result.returncode == status, f"this exits with {status}")

    def ask_for_path(self, source: str, destination: str, *, allowed: bool) -> None:
        hosts = {node.desc.split()[0]: node for node in Snapshot(self.sim).hosts}
        query = "saquery", "--src-to-dst", f"{hosts[source].lid}:{hosts[destination].lid}"
        output = self.sim.tool(*query, host=hosts[source].id)
        fields = [line.strip() for line in output.splitlines() if line.strip().startswith(("dlid", "slid", "pkey"))]
        show(f"{source}$ {' '.join(query)} | grep -E '[ds]lid|pkey'    # to {destination}", "\n".join(fields))
        expect(bool(fields) == allowed, f"{source} has {'a' if allowed else 'no'} path to {destination}")

    def show_keys(self, name: str, key: str) -> None:
        (node,) = (node for node in Snapshot(self.sim).hosts if node.desc.split()[0] == name)
        first_row = self.sim.tool("smpquery", "pkeys", node.lid).splitlines()[0]
        show(f"head$ smpquery pkeys {node.lid} | head -1    # {name}", first_row)
        expect(key in first_row, f"{name} holds {key}")

    def edit(self, changes: dict[str, str]) -> None:
        text = (SITE / "policy.yaml").read_text()
        for old, new in changes.items():
            expect(old in text, f"the example policy has {old}")
            text = text.replace(old, new)
        self.sm.policy.write_text(text)

    def run(self) -> None:
        say("1. This is the policy of a small lab. Check it against the cabling, which needs no adapter and no root.")
        show("head$ cat policy.yaml", self.sm.policy.read_text())
        self.command("check policy.yaml --topology topology.txt")

        say("2. Start the subnet manager. The fabric is ibsim's; no real adapter is opened.")
        show("head$ policysmd --policy policy.yaml &", self.sm.start().log().replace(f"{self.sm.dir}/", ""))
        expect(Snapshot(self.sim).routes().sound, "every port is active and reachable, with no credit loop")
        self.command("show partitions")

        say("3. Stock tools show that the teams are apart: they hold different keys, and the SA gives no path.")
        self.show_keys("red1", "0x8010")
        self.show_keys("blue1", "0x8020")
        self.ask_for_path("red1", "red4", allowed=True)
        self.ask_for_path("red1", "blue1", allowed=False)
        self.command("explain path red1 blue1", 1)

        say("4. Make two mistakes in the policy. The reload is refused, and nothing on the fabric changes.")
        sets = self.sm.sent("Set")
        self.edit({"pkey: 0x0020": "pkey: 0x0010", "[red, blue]": "[red, bleu]"})
        self.command("reload", 1)
        expect(self.sm.sent("Set") == sets, "a refused reload sends no Set")

        say("5. Now move red4 to the blue team. See what that would do, and then do it.")
        self.edit({'"red[1-4]"': '"red[1-3]"', '"blue[1-4]"': '"blue[1-4],red4"'})
        self.command("plan policy.yaml")
        self.command("reload")
        self.show_keys("red4", "0x8020")
        self.ask_for_path("red1", "red4", allowed=False)
        self.ask_for_path("blue1", "red4", allowed=True)
        self.command("status")

        expect(self.sm.stop() == 0, "the daemon stops cleanly")
        say("The demo is over. docs/guide.md takes it from here to a real fabric.")


if __name__ == "__main__":
    with Sim((SITE / "topology.txt").read_text()) as simulator:
        Demo(simulator).run()
