"""What each suite measures. Figures go into `results` as they come."""

import math
from contextlib import ExitStack
from functools import cache, partial
from operator import itemgetter
from pathlib import Path

import programs
import timing
import workloads
from timing import CORE_COUNTS, EAGER_PEERS, FAR_BEHIND, MLP_ONLY_PEERS, PEERS, RUST_PEERS, Worker
from workloads import PREDICTION, RATE

SAME_WORK_STEPS = 20
SAME_WORK_RATES = {"sgd": 0.1, "adam": 1e-3}
SMALLEST_WORKLOAD = "1-1:relu:mse:sgd:1"
SCALAR_NODES = 1_000_000
HOPELESS_TO_COMPILE = 5
NOISE = 1.3

microseconds = itemgetter("microseconds")


class Suites:
    def __init__(self, results: dict, contenders: list[str], scratch: Path, stack: ExitStack):
        self.results, self.contenders = results, contenders
        self.file = scratch / "workload.safetensors"
        # One process for each peer and core count serves every workload.
        self.worker = cache(lambda peer, cores: stack.enter_context(Worker(peer, cores)))

    def peers_for(self, workload: str, peers: list[str] = PEERS) -> list[str]:
        is_mlp = workloads.parse(workload).model == "mlp"
        return [p for p in peers if p in self.contenders and (is_mlp or p not in MLP_ONLY_PEERS)]

    def workers(self, peers: list[str]) -> list[Worker]:
        """Started together, and idle by the time they are returned."""
        workers = [self.worker(peer, cores) for peer in peers for cores in CORE_COUNTS]
        for worker in workers:
            worker.ask("drop")
        return workers

    def prepare(self, workload: str) -> None:
        workloads.write(workload, self.file)
        for worker in self.workers(self.peers_for(workload, ["jax-loop", "jax", "torch-compile"])):
            worker.train(workload, self.file, RATE)
            worker.run(1)

    def time_peers(self, workload: str, peers: list[str], spare_compiling: bool = False) -> None:
        if not (peers := self.peers_for(workload, peers)):
            return
        fresh, timed = {peer: {} for peer in peers}, []

        def fastest(rivals: list[str]) -> float:
            return microseconds(timing.best(fresh, rivals) or {"microseconds": math.inf})

        def to_beat(peer: str) -> float:
            # Direct runs are compared with the best eager peer, so that one needs an exact figure.
            in_direct = workload in workloads.DIRECT and peer in EAGER_PEERS
            return fastest(EAGER_PEERS if in_direct else PEERS)

        workloads.write(workload, self.file)
        for worker in self.workers(peers):
            peer = worker.peer
            if spare_compiling and peer == "torch-compile" and fresh.get("torch"):
                if fastest(["torch"]) > HOPELESS_TO_COMPILE * fastest(PEERS):
                    continue
            if worker.train(workload, self.file, RATE):
                limit = min(FAR_BEHIND * to_beat(peer), NOISE * fastest([peer]))
                fresh[peer][worker.cores] = worker.measure(limit)
                timed.append(worker)
        # A slow spell of the machine must not decide the time to beat: the leaders run again.
        for worker in timed:
            cells, cores = fresh[worker.peer], worker.cores
            if microseconds(cells[cores]) <= min(
                NOISE * to_beat(worker.peer), fastest([worker.peer])
            ):
                cells[cores] = min(cells[cores], worker.measure(), key=microseconds)
            worker.ask("drop")
        self.row(workload).update(fresh)

    def time_tapegrad(self, workload: str, mode: str) -> None:
        if "tapegrad" in self.contenders:
            measure = partial(timing.measure_tapegrad, mode, workload)
            cells = {cores: measure(cores) for cores in CORE_COUNTS}
            cores = min(cells, key=lambda cores: microseconds(cells[cores]))
            cells[cores] = min(cells[cores], measure(cores), key=microseconds)
            self.row(workload)[mode] = cells

    def row(self, workload: str) -> dict:
        return self.results.setdefault("steps", {}).setdefault(workload, {})

    def side_by_side(self, workload: str, spare_compiling: bool = False) -> dict:
        self.time_peers(workload, PEERS, spare_compiling)
        self.time_tapegrad(workload, "tapegrad")
        return self.row(workload)

    table = models = side_by_side

    def random(self, workload: str) -> dict:
        return self.side_by_side(workload, spare_compiling=True)

    def direct(self, workload: str) -> dict:
        self.time_peers(workload, [peer for peer in EAGER_PEERS if peer not in self.row(workload)])
        self.time_tapegrad(workload, "tapegrad-direct")
        return self.row(workload)

    def same_work(self, workload: str) -> None:
        def losses(peer: str, rate: float) -> list[float] | None:
            worker = self.worker(peer, 2)
            if worker.train(workload, self.file, rate):
                return [float(loss) for loss in worker.ask("losses", SAME_WORK_STEPS)]

        workloads.write(workload, self.file)
        parsed = workloads.parse(workload)
        rate = SAME_WORK_RATES[parsed.optimizer]
        curves = {peer: losses(peer, rate) for peer in self.peers_for(workload)}
        curves["torch"] = curves.get("torch") or losses("torch", rate)
        curves["untrained"] = losses("torch", 0)
        if "tapegrad" in self.contenders and parsed.model == "mlp":
            process = timing.start([programs.SAME_WORK, workload, self.file, str(rate)], 2)
            curves["tapegrad"] = [float(loss) for loss in timing.output_of(process).split()]
        kept = self.results.setdefault("same-work", {}).setdefault(workload, {})
        kept.update({name: curve for name, curve in curves.items() if curve is not None})

    def memory(self, workload: str) -> None:
        row = self.results.setdefault("memory", {}).setdefault(workload, {})
        if "torch" in self.contenders:
            workloads.write(workload, self.file)
            with Worker("torch", 2) as worker:
                (idle,) = worker.ask("peak-bytes")
                worker.train(workload, self.file, RATE)
                worker.run(2 * workloads.BATCHES)
                peak = int(worker.ask("peak-bytes")[0])
            row["torch"] = {"peak": peak, "idle": timing.torch_idle_bytes(), "ready": int(idle)}
        if "tapegrad" in self.contenders:
            peak, ready = map(timing.tapegrad_peak_bytes, [workload, SMALLEST_WORKLOAD])
            row["tapegrad"] = {"peak": peak, "ready": ready}

    def extras(self, task: str) -> dict:
        row = self.results.setdefault("extras", {}).setdefault(task, {})
        if "tapegrad" in self.contenders:
            row["tapegrad"] = {2: timing.measure_tapegrad_extra(task)}
        if task == "scalar-graph":
            if "torch" in self.contenders:
                with Worker("torch", 1) as worker:
                    seconds = float(worker.ask(task, SCALAR_NODES)[0])
                row["torch"] = {1: {"microseconds": 1e6 * seconds}}
            return row
        workloads.write(PREDICTION, self.file)
        peers, *request = {
            "predict": (RUST_PEERS, task, PREDICTION, self.file),
            "cancer-fit": (["sklearn"], task),
        }[task]
        peers = [peer for peer in peers if peer in self.contenders]
        row.update({peer: {} for peer in peers})
        for worker in self.workers(peers):
            worker.ask(*request)
            row[worker.peer][worker.cores] = worker.measure()
        return row
