"""Starts the peers and tapegrad on chosen cores, and times them."""

import json
import math
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from programs import RUST_WORKER, TAPEGRAD, bench_command
from worker import peak_bytes

# Those that usually win come first, so that the others can be stopped early.
PEERS = ["jax-loop", "jax", "torch", "torch-compile", "burn", "candle", "sklearn"]
EAGER_PEERS = ["torch", "burn", "candle"]
RUST_PEERS = ["burn", "candle"]
MLP_ONLY_PEERS = ["burn", "candle", "sklearn"]
TAPEGRAD_FLAGS = {"tapegrad": [], "tapegrad-direct": ["--direct"]}
CORE_COUNTS = [2, 1]

BLOCKS, BLOCK_SECONDS, WARM_UP_SECONDS = 7, 0.08, 0.03
FAR_BEHIND = 3
THREAD_VARIABLES = [
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "RAYON_NUM_THREADS",
]


def start(command: list, cores: int) -> subprocess.Popen:
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    return subprocess.Popen(
        ["taskset", "--cpu-list", cpus, *command],
        env=os.environ | dict.fromkeys(THREAD_VARIABLES, str(cores)),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


class Worker:
    """One peer's process, on a fixed number of cores."""

    def __init__(self, peer: str, cores: int):
        self.peer, self.cores = peer, cores
        script = Path(__file__).with_name("worker.py")
        program = [RUST_WORKER] if peer in RUST_PEERS else [sys.executable, script]
        self.process = start([*program, peer], cores)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def ask(self, *request) -> list[str]:
        print(*request, sep="\t", file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit(f"{self.peer} on {self.cores} core(s) failed at {request}")
        return answer.split()

    def train(self, workload: str, path: Path, rate: float) -> bool:
        """Sets the training up, and says whether this peer can express it."""
        return self.ask("train", workload, path, rate) != ["unsupported"]

    def run(self, steps: int) -> tuple[int, float]:
        done, seconds = self.ask("run", steps)
        return int(done), float(seconds)

    def measure(self, limit: float = math.inf) -> dict:
        """The median of seven blocks, or a rough figure once every block is over `limit`."""
        steps, _ = self.run(1)
        while True:
            steps, seconds = self.run(steps)
            if seconds >= WARM_UP_SECONDS:
                break
            steps = math.ceil(steps * 1.5 * WARM_UP_SECONDS / seconds)
        warm_up, blocks = 1e6 * seconds / steps, []
        steps = math.ceil(steps * BLOCK_SECONDS / seconds)
        for _ in range(BLOCKS):
            done, seconds = self.run(steps)
            blocks.append(1e6 * seconds / done)
            if (fastest := min(warm_up, *blocks)) > limit:
                return {"microseconds": fastest, "rough": True, "at": time.time()}
        return {"microseconds": statistics.median(blocks), "at": time.time()}


def start_tapegrad(mode: str, workload: str, cores: int) -> subprocess.Popen:
    arguments = ["bench", workload, "--threads", str(cores), "--json", *TAPEGRAD_FLAGS[mode]]
    return start([TAPEGRAD, *arguments], cores)


def output_of(process: subprocess.Popen) -> str:
    output, _ = process.communicate()
    if process.returncode:
        sys.exit(f"failed: {' '.join(map(str, process.args))}")
    return output


def measure_tapegrad(mode: str, workload: str, cores: int) -> dict:
    return json.loads(output_of(start_tapegrad(mode, workload, cores))) | {"at": time.time()}


def measure_tapegrad_extra(task: str) -> dict:
    if task == "scalar-graph":
        command = [*bench_command("derivatives"), "scalar"]
        times = [1e3 * float(output_of(start(command, 1)).split()[2]) for _ in range(5)]
        return {"microseconds": statistics.median(times)}
    name = {"predict": "predict/30-20-10-1:1", "cancer-fit": "fit/breast cancer"}[task]
    command = [*bench_command("engine"), name, "--exact", "--output-format", "bencher"]
    nanoseconds = output_of(start(command, 2)).partition("bench:")[2].split()[0]
    return {"microseconds": float(nanoseconds.replace(",", "")) / 1e3}


def tapegrad_peak_bytes(workload: str) -> int:
    # Polled, because the peak that `wait4` reports includes this process's own before the fork.
    process, peak = start_tapegrad("tapegrad", workload, 2), 0
    while process.poll() is None:
        peak = max(peak, peak_bytes(process.pid))
        time.sleep(0.002)
    output_of(process)
    return peak


def torch_idle_bytes() -> int:
    """The peak of a process that has only imported PyTorch."""
    script = "import torch, worker; print(worker.peak_bytes())"
    return int(subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parent))


def best(row: dict, contenders: list[str]) -> dict | None:
    """The fastest figure among `contenders`, on any number of cores, and whose it is."""
    figures = [cell | {"by": name} for name in contenders for cell in row.get(name, {}).values()]
    return min(figures, key=lambda cell: cell["microseconds"], default=None)
