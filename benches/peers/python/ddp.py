"""Times 400-25-10:sigmoid:bce:sgd:5000 in DistributedDataParallel, as benches/distributed.rs does."""

import os
import statistics
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional as F

ROWS, BATCHES, BLOCKS, STEPS = 5000, 8, 7, 96


def median_micros(step) -> float:
    """The time of a step in the median block. One more block warms up."""
    blocks = []
    for _ in range(BLOCKS + 1):
        start = time.perf_counter()
        for number in range(STEPS):
            step(number)
        blocks.append(time.perf_counter() - start)
    return statistics.median(blocks[1:]) * 1e6 / STEPS


def main():
    rank, ranks = int(os.environ["OMPI_COMM_WORLD_RANK"]), int(os.environ["OMPI_COMM_WORLD_SIZE"])
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{os.environ['DDP_STORE']}", rank=rank, world_size=ranks)
    network = nn.Sequential(nn.Linear(400, 25), nn.Sigmoid(), nn.Linear(25, 10))
    model = nn.parallel.DistributedDataParallel(
        network, gradient_as_bucket_view=True, static_graph=True
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, fused=True)
    rows = ROWS // ranks
    batches = [(torch.randn(rows, 400), torch.rand(rows, 10).round()) for _ in range(BATCHES)]

    def step(number):
        inputs, targets = batches[number % BATCHES]
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(model(inputs), targets).backward()
        optimizer.step()

    micros = median_micros(step)
    if rank == 0:
        print(f"PyTorch {torch.__version__} DDP, {ranks} ranks: {micros:.0f} µs a step")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
