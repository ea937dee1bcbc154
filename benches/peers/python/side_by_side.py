"""Checks and times benches/programs beside their JAX twins, and prints docs/programs.md's table."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from programs import ROOT
from timing import CORE_COUNTS, output_of, start

NAMES = ["vae", "gan", "ode", "graph", "experts", "likelihood"]
# These draw random numbers, which differ between the two sides.
RANDOM, SEEDS = ["vae", "gan"], 5


def bench() -> str:
    """Builds the bench and returns its path, unless `TAPEGRAD_PROGRAMS` gives one."""
    if path := os.environ.get("TAPEGRAD_PROGRAMS"):
        return path
    command = "cargo bench --features files,linalg --bench programs --no-run --message-format json"
    messages = subprocess.check_output(command.split(), cwd=ROOT).splitlines()
    return next(filter(None, (json.loads(line).get("executable") for line in reversed(messages))))


def result(command: list, cores: int) -> dict:
    return json.loads(output_of(start(command, cores)))


def fastest(command: list) -> dict:
    return min((result(command, cores) for cores in CORE_COUNTS), key=lambda it: it["microseconds"])


def compare(program: str, name: str, folder: str) -> float:
    """Prints a row, and returns JAX's time over tapegrad's."""
    ours = fastest([program, name, f"--export={folder}"])
    twin = [sys.executable, Path(__file__).with_name("twins.py"), name, folder, str(ours["steps"])]
    theirs = fastest([*twin, "0"])
    if name in RANDOM:
        others = [result([*twin, str(seed)], max(CORE_COUNTS)) for seed in range(1, SEEDS)]
        reached = [run["loss"] for run in [theirs, *others]]
        their_loss = f"{min(reached):.4g} to {max(reached):.4g}"
    else:
        found, expected = ([side["first_loss"], *side["answer"]] for side in (ours, theirs))
        if any(abs(a / b - 1) > 1e-4 for a, b in zip(found, expected, strict=True)):
            sys.exit(f"{name}: tapegrad finds {found} and JAX {expected}")
        their_loss = f"{theirs['loss']:.4g}"
    passed = result([program, name, "--check"], max(CORE_COUNTS))["passed"]
    ratio = theirs["microseconds"] / ours["microseconds"]
    losses = [f"{ours['loss']:.4g}", their_loss]
    times = [f"{side['microseconds']:,.0f} µs" for side in (ours, theirs)]
    cells = [f"`{name}`", "passes" if passed else "FAILS", ours["steps"], *losses, *times]
    print("|", " | ".join(map(str, [*cells, f"{ratio:.2f}"])), "|", flush=True)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)} (all)")
    names, program = parser.parse_args().names or NAMES, bench()
    print("| Program | Checker | Steps | Loss | JAX's loss | A step | JAX's step | Times as fast |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        ratios = [compare(program, name, folder) for name in names]
    print(f"| Geometric mean | | | | | | | {statistics.geometric_mean(ratios):.2f} |")


if __name__ == "__main__":
    main()
