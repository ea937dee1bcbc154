"""What each suite measures. Figures go into `results` as they come."""

from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

import programs
import timing
import workloads
from race import Race
from timing import CORE_COUNTS, EAGER_PEERS, FAR_BEHIND, MLP_ONLY_PEERS, PEERS, RUST_PEERS, Worker
from workloads import PREDICTION, RATE

SAME_WORK_STEPS = 20
SAME_WORK_RATES = {"sgd": 0.1, "adam": 1e-3}
SMALLEST_WORKLOAD = "1-1:relu:mse:sgd:1"
SCALAR_NODES = 1_000_000
HOPELESS_TO_COMPILE = 5
NOISE = 1.3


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

    def time_steps(self, workload: str, mode: str, peers: list[str], spare_compiling=False) -> dict:
        peers = self.peers_for(workload, peers)
        race = Race(peers)
        workloads.write(workload, self.file)
        for worker in (workers := self.workers(peers)):
            peer = worker.peer
            if spare_compiling and peer == "torch-compile" and race.cells.get("torch"):
                if race.fastest(["torch"]) > HOPELESS_TO_COMPILE * race.fastest(peers):
                    continue
            if worker.train(workload, self.file, RATE):
                limit = min(FAR_BEHIND * race.fastest(peers), NOISE * race.fastest([peer]))
                race.enter(peer, worker.cores, worker.measure, limit)
        if "tapegrad" in self.contenders:
            for cores in CORE_COUNTS:
                race.enter(mode, cores, partial(timing.measure_tapegrad, mode, workload, cores))
        # Each mode keeps its own peers' times, so that both sides of a ratio are from one race.
        row = self.results.setdefault(mode, {}).setdefault(workload, {})
        row.update(race.finish())
        for worker in workers:
            worker.ask("drop")
        return row

    def table(self, workload: str) -> dict:
        return self.time_steps(workload, "tapegrad", PEERS)

    models = table

    def random(self, workload: str) -> dict:
        return self.time_steps(workload, "tapegrad", PEERS, spare_compiling=True)

    def direct(self, workload: str) -> dict:
        return self.time_steps(workload, "tapegrad-direct", EAGER_PEERS)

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
        if task == "scalar-graph":
            if "tapegrad" in self.contenders:
                row["tapegrad"] = {1: timing.measure_tapegrad_extra(task)}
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
        race = Race([peer for peer in peers if peer in self.contenders])
        for worker in self.workers(race.peers):
            worker.ask(*request)
            race.enter(worker.peer, worker.cores, worker.measure)
        if "tapegrad" in self.contenders:
            race.enter("tapegrad", 2, partial(timing.measure_tapegrad_extra, task))
        row.update(race.finish())
        return row
