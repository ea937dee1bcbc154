"""The workloads in PyTorch, eager or compiled, with fused optimizers."""

from itertools import cycle, pairwise

import torch
import torch._dynamo  # Optimizers import it on first use; `memory` counts that apart.
from torch import nn
from torch.compiler import is_compiling
from torch.func import jvp
from torch.nn import functional as F
from workloads import BLOCKS, CONTEXT, FEATURES, HEADS, VISCOSITY, VOCAB, WIDTH, Workload

ACTIVATIONS = {"relu": torch.relu, "tanh": torch.tanh, "sigmoid": torch.sigmoid}
LOSSES = {"ce": F.cross_entropy, "bce": F.binary_cross_entropy_with_logits, "mse": F.mse_loss}
OPTIMIZERS = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}


class Mlp(nn.Module):
    """The stack of linear layers that every model ends in."""

    def __init__(self, workload: Workload):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(workload.widths))
        self.activation, self.criterion = ACTIVATIONS[workload.activation], LOSSES[workload.loss]

    def head(self, x):
        *hidden, last = self.layers
        for layer in hidden:
            x = self.activation(layer(x))
        return last(x)

    def loss(self, x, y):
        return self.criterion(self.head(x), y)


class LeNet(Mlp):
    def __init__(self, workload: Workload):
        super().__init__(workload)
        self.convs = nn.ModuleList([nn.Conv2d(1, 6, 5), nn.Conv2d(6, 16, 5)])

    def loss(self, x, y):
        for conv in self.convs:
            x = F.max_pool2d(conv(x).relu_(), 2)
        return super().loss(x.flatten(1), y)


class ConvNet(Mlp):
    def __init__(self, workload: Workload):
        super().__init__(workload)
        channels = list(pairwise([1, 16, 32]))
        self.convs = nn.ModuleList(nn.Conv2d(*pair, 3, padding=1, bias=False) for pair in channels)
        self.norms = nn.ModuleList(nn.BatchNorm2d(out) for _, out in channels)

    def loss(self, x, y):
        for conv, norm in zip(self.convs, self.norms):
            x = F.max_pool2d(norm(conv(x)).relu_(), 2)
        return super().loss(x.flatten(1), y)


class Lstm(Mlp):
    def __init__(self, workload: Workload):
        super().__init__(workload)
        self.lstm = nn.LSTM(FEATURES, WIDTH, batch_first=True)

    def loss(self, x, y):
        _, (last, _) = self.lstm(x)
        return super().loss(last[0], y)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x):
        q, k, v = self.qkv(self.norm1(x)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(self.norm2(x)), approximate="tanh"))


class Gpt(Mlp):
    def __init__(self, workload: Workload):
        super().__init__(workload)
        self.tokens, self.places = nn.Embedding(VOCAB, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(BLOCKS)))
        self.norm = nn.LayerNorm(WIDTH)

    def loss(self, x, y):
        x = self.norm(self.blocks(self.tokens(x) + self.places.weight))
        return super().loss(x.flatten(0, 1), y.flatten())


class Pinn(Mlp):
    def loss(self, x, y):
        # A compiled graph cannot be differentiated backward twice, but it can hold forward mode.
        u, u_x, u_t, u_xx = (self.forward_mode if is_compiling() else self.reverse_mode)(x)
        return self.criterion(u_t + u * u_x - VISCOSITY * u_xx, y)

    def field(self, x):
        return self.head(x)[:, 0]

    def reverse_mode(self, x):
        x = x.detach().requires_grad_()
        u = self.field(x)
        (du,) = torch.autograd.grad(u.sum(), x, create_graph=True)
        (ddu,) = torch.autograd.grad(du[:, 0].sum(), x, create_graph=True)
        return u, du[:, 0], du[:, 1], ddu[:, 0]

    def forward_mode(self, x):
        dx, dt = (axis.repeat(len(x), 1) for axis in torch.eye(2))
        (u, u_x), (_, u_xx) = jvp(lambda x: jvp(self.field, (x,), (dx,)), (x,), (dx,))
        return u, u_x, jvp(self.field, (x,), (dt,))[1], u_xx


MODELS = {"mlp": Mlp, "lenet": LeNet, "convnet": ConvNet, "lstm": Lstm, "gpt": Gpt, "pinn": Pinn}


class Training:
    def __init__(self, workload: Workload, weights, inputs, targets, rate: float, compiled: bool):
        model = MODELS[workload.model](workload).to(memory_format=torch.channels_last)
        with torch.no_grad():
            for name, parameter in model.named_parameters():
                parameter.copy_(torch.from_numpy(weights[name]))
        self.optimizer = OPTIMIZERS[workload.optimizer](model.parameters(), lr=rate, fused=True)
        self.loss = model.loss
        if compiled:
            torch.compiler.reset()
            self.loss = torch.compile(model.loss, dynamic=False)
        self.batches = cycle([(torch.tensor(x), torch.tensor(y)) for x, y in zip(inputs, targets)])

    def step(self) -> torch.Tensor:
        self.optimizer.zero_grad()
        loss = self.loss(*next(self.batches))
        loss.backward()
        self.optimizer.step()
        return loss

    def run(self, steps: int) -> int:
        for _ in range(steps):
            self.step()
        return steps

    def next_loss(self) -> float:
        return self.step().item()


def scalar_graph(nodes: int) -> torch.Tensor:
    """Records and differentiates the graph, and returns it so that freeing it is not timed."""
    y, a, b = (torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in (0.5, 0.9, 0.1))
    for _ in range(nodes // 3):
        y = (y * a + b).sin()
    y.backward()
    return y
