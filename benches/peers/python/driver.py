"""Times tapegrad beside its peers, then rewrites the figures in docs/performance.md."""

import argparse
import json
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import programs
import report
import timing
import workloads
from suites import Suites

SUITES = {
    "table": list(workloads.TABLE),
    "direct": list(workloads.DIRECT),
    "models": list(workloads.MODELS),
    "random": workloads.random_mlps(),
    "same-work": [*workloads.DIRECT, *workloads.ONE_OF_EACH_MODEL],
    "memory": workloads.ONE_OF_EACH_MODEL,
    "extras": list(report.EXTRAS),
    "report": [],
}
CONTENDERS = ["tapegrad", *timing.PEERS]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/peers/run", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)}; all by default")
    add("--peers", help=f"only these, separated by commas: {','.join(CONTENDERS)}")
    add("--without", help="all but these")
    add("--workloads", help="only these, separated by commas: names, or row numbers such as 1..7")
    add("--prepare", action="store_true", help="build and compile, but time nothing")
    add("--no-build", action="store_true", help="use the Rust programs as last built")
    add("--results", type=Path, default=programs.PEERS_DIRECTORY / "results.json")
    add("--docs", type=Path, default=programs.ROOT / "docs", help="where performance.md is")
    arguments = parser.parse_args()

    def known(names: list[str], choices) -> list[str]:
        if unknown := [name for name in names if name not in choices]:
            parser.error(f"{unknown[0]!r} is not one of {', '.join(choices)}")
        return names

    arguments.suites = known(arguments.suites, SUITES) or list(SUITES)
    chosen = known(arguments.peers.split(","), CONTENDERS) if arguments.peers else CONTENDERS
    left_out = known(arguments.without.split(","), CONTENDERS) if arguments.without else []
    arguments.contenders = [name for name in chosen if name not in left_out]
    try:
        arguments.rows = [
            (suite, row) for suite in arguments.suites for row in select(suite, arguments.workloads)
        ]
    except ValueError as error:
        parser.error(f"--workloads: {error}")
    if len(os.sched_getaffinity(0)) < max(timing.CORE_COUNTS):
        parser.error("two cores are needed")
    return arguments


def select(suite: str, choices: str | None) -> list[str]:
    if choices is None or not SUITES[suite]:
        return SUITES[suite]
    rows = []
    for choice in choices.split(","):
        first, _, last = choice.partition("..")
        if first.isdigit():
            if not 1 <= int(first) <= int(last or first) <= len(SUITES[suite]):
                raise ValueError(f"{suite} has rows 1..{len(SUITES[suite])}, not {choice}")
            rows += SUITES[suite][int(first) - 1 : int(last or first)]
        elif suite != "extras":
            workloads.parse(choice)
            rows.append(choice)
        elif choice in SUITES[suite]:
            rows.append(choice)
        else:
            raise ValueError(f"extras has no {choice!r}")
    return rows


def build(suites: set[str], contenders: list[str]) -> None:
    if suites - {"report", "models", "memory"} and set(timing.RUST_PEERS) & set(contenders):
        programs.build_rust_worker()
    if "tapegrad" in contenders and suites - {"report", "extras", "same-work"}:
        programs.build_tapegrad()
    if "tapegrad" in contenders and "extras" in suites:
        programs.build_benches()
    if "tapegrad" in contenders and "same-work" in suites:
        programs.build_same_work()


def save(results: dict, path: Path) -> None:
    """Replaces the file in one move, so that an interrupted run keeps its finished rows."""
    partial = path.with_name(f"{path.name}.partial")
    partial.write_text(json.dumps(results, indent=1))
    partial.replace(path)


def main() -> None:
    arguments = parse_arguments()
    if not arguments.no_build:
        build(set(arguments.suites), arguments.contenders)
    results = json.loads(arguments.results.read_text()) if arguments.results.exists() else {}
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        suites = Suites(results, arguments.contenders, Path(scratch), stack)
        for suite, row in arguments.rows:
            start, figures = time.perf_counter(), None
            if not arguments.prepare:
                figures = getattr(suites, suite.replace("-", "_"))(row)
                results["machine"] = report.describe_machine()
                save(results, arguments.results)
            elif suite in ("table", "models", "random"):
                suites.prepare(row)
            took = time.perf_counter() - start
            print(f"{suite} {row} ({took:.0f} s) {report.one_line(figures or {})}", file=sys.stderr)
    if arguments.prepare:
        return
    report.write(results, arguments.docs, shown=arguments.suites)
    checked = [row for suite, row in arguments.rows if suite == "same-work"]
    if failed := [row for row in checked if not report.agree(results["same-work"][row])]:
        sys.exit(f"the losses disagree on {', '.join(failed)}")


if __name__ == "__main__":
    main()
