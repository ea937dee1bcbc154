"""Runs one Python peer for the driver. The README lists the requests."""

import importlib
import re
import sys
import time
from pathlib import Path

import workloads
from safetensors.numpy import load_file

PEERS = {
    "jax-loop": ("jax_peer", {"loop": True}),
    "jax": ("jax_peer", {"loop": False}),
    "torch-compile": ("torch_peer", {"compiled": True}),
    "torch": ("torch_peer", {"compiled": False}),
    "sklearn": ("sklearn_peer", {}),
}


def peak_bytes(process: int | str = "self") -> int:
    """The most memory that a process has had resident, or 0 once it has ended."""
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process}/status").read_text())
    return 1024 * int(found[1]) if found else 0


def serve(peer: str) -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    module_name, options = PEERS[peer]
    module = importlib.import_module(module_name)
    job = None
    for line in sys.stdin:
        answer = []
        start = time.perf_counter()
        match line.rstrip("\n").split("\t"):
            case ["train", name, path, rate]:
                workload = workloads.parse(name)
                try:
                    parts = workloads.split(workload, load_file(path))
                    job = module.Training(workload, *parts, float(rate), **options)
                except NotImplementedError:
                    answer = ["unsupported"]
                parts = None
            case ["cancer-fit"]:
                job = module.CancerFit()
            case ["run", steps]:
                answer = [job.run(int(steps)), time.perf_counter() - start]
            case ["losses", steps]:
                answer = [job.next_loss() for _ in range(int(steps))]
            case ["scalar-graph", nodes]:
                job = module.scalar_graph(int(nodes))
                answer = [time.perf_counter() - start]
            case ["peak-bytes"]:
                answer = [peak_bytes()]
            case ["drop"]:
                job = None
            case request:
                raise ValueError(f"unknown request {request}")
        print(*answer, file=answers, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
