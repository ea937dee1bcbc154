"""Turns the results into the marked blocks of performance.md, and the chart."""

import re
import statistics
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

import chart
import numpy as np
import workloads
from programs import PEERS_DIRECTORY
from timing import EAGER_PEERS, FAR_BEHIND, PEERS, best

NAMES = {
    "tapegrad": "tapegrad",
    "tapegrad-direct": "tapegrad direct",
    "jax-loop": "JAX loop",
    "jax": "JAX jit",
    "torch": "PyTorch",
    "torch-compile": "torch.compile",
    "burn": "burn",
    "candle": "candle",
    "sklearn": "scikit-learn",
}
EXTRAS = {
    "predict": ("Predicting one row of `30-20-10-1`", 10),
    "cancer-fit": ("The breast-cancer fit", 20),
    "scalar-graph": ("A scalar graph of a million nodes, recorded and differentiated", 20),
}
SIDE_BY_SIDE_MINUTES = 30
SAME_WORK_TOLERANCE = 0.01


def describe_machine() -> str:
    cpu = re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1] or "this CPU"
    locked = tomllib.loads((PEERS_DIRECTORY / "rust/Cargo.lock").read_text())["package"]
    crates = {package["name"]: package["version"] for package in locked}
    return (
        f"Measured on two cores of {cpu}, with JAX {version('jax')}, PyTorch {version('torch')}, "
        f"burn {crates['burn']}, candle {crates['candle-core']} and "
        f"scikit-learn {version('scikit-learn')}."
    )


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def microseconds(figure: dict | None) -> str:
    return "" if figure is None else "≈" * figure.get("rough", 0) + number(figure["microseconds"])


def one_line(row: dict) -> str:
    return ", ".join(f"{name} {microseconds(best(row, [name]))}" for name in row if row[name])


def markdown(header: list[str], rows: list[list[str]]) -> str:
    rule = ["---"] + ["--:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, rule, *rows])


def speed_up(row: dict, ours: str = "tapegrad", peers: list[str] = PEERS) -> float | None:
    theirs, ours = best(row, peers), best(row, [ours])
    return theirs["microseconds"] / ours["microseconds"] if theirs and ours else None


def timings(steps: dict, targets: dict, ours: str = "tapegrad", peers: list[str] = PEERS) -> str:
    rows = {name: steps[name] for name in targets if best(steps.get(name, {}), [ours, *peers])}
    if not rows:
        return ""
    columns = [name for name in [ours, *peers] if any(row.get(name) for row in rows.values())]
    lines, ratios, notes = [], [], ["Microseconds a step. The fastest peer is in bold."]
    for workload, row in rows.items():
        winner, ratio, verdict = best(row, peers), speed_up(row, ours, peers), ""
        cells = [microseconds(best(row, [name])) for name in columns]
        if winner:
            cells[columns.index(winner["by"])] = f"**{microseconds(winner)}**"
        if ratio:
            ratios.append(ratio)
            apart = abs(winner["at"] - best(row, [ours])["at"]) > 60 * SIDE_BY_SIDE_MINUTES
            verdict = f"{ratio:.2f}×" + "†" * apart + " (missed)" * (ratio < targets[workload])
        lines.append([f"`{workload}`", *cells, verdict, f"{targets[workload]:g}×"])
    table = markdown(["Workload", *map(NAMES.get, columns), "Speed-up", "Target"], lines)
    if "≈" in table:
        notes.append(f"≈ marks a short timing of a peer more than {FAR_BEHIND} times behind.")
    if "†" in table:
        notes.append(f"† marks timings taken more than {SIDE_BY_SIDE_MINUTES} minutes apart.")
    if ratios:
        notes.append(
            f"Over {len(ratios)} of {len(targets)} workloads, the geometric mean of the speed-up "
            f"is **{statistics.geometric_mean(ratios):.2f}×** and the least is {min(ratios):.2f}×."
        )
    return f"{table}\n\n" + "\n".join(notes)


def gaps(curves: dict) -> dict[str, float]:
    """Each curve's furthest distance from the reference, as a share of what training changed."""
    name = "tapegrad" if "tapegrad" in curves else "torch"
    reference = np.array(curves[name])
    change = np.abs(np.array(curves["torch"]) - curves["untrained"]).max()
    others = [peer for peer in PEERS if peer in curves and peer != name]
    return {peer: np.abs(reference - curves[peer]).max() / change for peer in others}


def agree(curves: dict) -> bool:
    return all(gap <= SAME_WORK_TOLERANCE for gap in gaps(curves).values())


def same_work(results: dict) -> str:
    lines = []
    for workload, curves in results.items():
        found = gaps(curves)
        cells = [f"{found[peer]:.0e}" if peer in found else "" for peer in PEERS]
        against = "tapegrad" if "tapegrad" in curves else "PyTorch"
        lines.append([f"`{workload}`", against, *cells, "yes" if agree(curves) else "**no**"])
    return markdown(["Workload", "Against", *map(NAMES.get, PEERS), "Agree"], lines) + (
        "\n\nThe largest gap between two losses over 20 steps from equal weights and data, as a "
        f"share of\nhow far training moved the loss. They agree up to {SAME_WORK_TOLERANCE:g}."
    )


def memory(results: dict) -> str:
    lines = []
    for workload, row in results.items():
        if len(row) == 2:
            ours, theirs, cells = row["tapegrad"], row["torch"], [f"`{workload}`"]
            whole = ours["peak"], theirs["peak"] - theirs["idle"]
            own = ours["peak"] - ours["ready"], theirs["peak"] - theirs["ready"]
            for a, b in whole, own:
                cells += [f"{a / 1e6:.1f}", f"{b / 1e6:.1f}", f"{a / b:.0%}"]
            lines.append(cells)
    header = ["Workload", "tapegrad, whole process", "PyTorch, above idle", "Share"]
    header += ["tapegrad, the workload", "PyTorch, the workload", "Share"]
    return markdown(header, lines) + "\n\nPeak resident megabytes."


def extras(results: dict) -> str:
    lines = []
    for task, row in results.items():
        if ratio := speed_up(row):
            (name, target), theirs = EXTRAS[task], best(row, PEERS)
            times = [microseconds(best(row, ["tapegrad"])), NAMES[theirs["by"]], microseconds(theirs)]
            lines.append([name, *times, f"{ratio:.1f}×" + " (missed)" * (ratio < target), f"{target}×"])
    header = ["Task", "tapegrad, µs", "Fastest peer", "Its µs", "Speed-up", "Target"]
    return markdown(header, lines)


def blocks(results: dict) -> dict[str, str]:
    steps, direct = results.get("tapegrad", {}), results.get("tapegrad-direct", {})
    found = {
        "machine": results.get("machine"),
        "table": timings(steps, workloads.TABLE),
        "direct": timings(direct, workloads.DIRECT, "tapegrad-direct", EAGER_PEERS),
        "models": timings(steps, workloads.MODELS),
        "random": timings(steps, dict.fromkeys(workloads.random_mlps(), 1.0)),
    }
    for name, draw in {"same-work": same_work, "memory": memory, "extras": extras}.items():
        found[name] = name in results and draw(results[name])
    return {name: text for name, text in found.items() if text}


def write(results: dict, docs: Path, shown: list[str]) -> None:
    """Rewrites the blocks that have figures, appending those that the page lacks."""
    docs.mkdir(exist_ok=True)
    page = docs / "performance.md"
    text = page.read_text(encoding="utf-8") if page.exists() else "# Performance\n"
    for name, body in blocks(results).items():
        if name in shown or "report" in shown:
            print(f"\n## {name}\n\n{body}")
        opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
        if opening not in text and closing not in text:
            text += f"\n{opening}{closing}\n"
        before, _, rest = text.partition(opening)
        old, closed, after = rest.partition(closing)
        if not closed or "<!--" in old:
            sys.exit(f"{page} is unchanged: {opening} must be followed by {closing}")
        text = f"{before}{opening}\n{body}\n{closing}{after}"
    page.write_text(text, encoding="utf-8")

    rows = {name: results.get("tapegrad", {}).get(name, {}) for name in workloads.TABLE}
    bars = [
        chart.Bar(name, NAMES[best(row, PEERS)["by"]], speed_up(row), workloads.TABLE[name])
        for name, row in rows.items()
        if speed_up(row)
    ]
    if bars:
        (docs / "speed.svg").write_text(chart.draw(bars), encoding="utf-8")
