"""MLP workloads, and the breast-cancer fit, in scikit-learn."""

import warnings
from itertools import cycle

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import StandardScaler
from workloads import BATCHES, Workload

warnings.simplefilter("ignore", ConvergenceWarning)


class Training:
    def __init__(self, workload: Workload, weights, inputs, targets, rate: float):
        outputs = workload.widths[-1]
        # It sizes the last layer by the classes that it sees, and gives two classes one output.
        if workload.loss == "ce" and not 2 < outputs == len(np.unique(targets)):
            raise NotImplementedError
        if targets.shape[2:] == (1,):
            targets = targets[..., 0]
        self.data = np.concatenate(inputs), np.concatenate(targets)
        self.batches = cycle(zip(inputs, targets))
        # Its losses and gradients are these multiples of PyTorch's.
        self.loss_scale, gradient_scale = {
            "ce": (1, 1),
            "bce": (outputs, outputs),
            "mse": (0.5, outputs / 2),
        }[workload.loss]
        self.model = (MLPRegressor if workload.loss == "mse" else MLPClassifier)(
            hidden_layer_sizes=workload.widths[1:-1],
            activation=workload.activation.replace("sigmoid", "logistic"),
            solver=workload.optimizer,
            batch_size=workload.batch,
            learning_rate_init=rate / gradient_scale if workload.optimizer == "sgd" else rate,
            epsilon=1e-8 * gradient_scale,
            momentum=0,
            nesterovs_momentum=False,
            alpha=0,
            shuffle=False,
            max_iter=1,
            n_iter_no_change=np.inf,
        )
        # Only a fit creates the weights. Start again from the given ones, with a new optimizer.
        self.model.fit(*self.data)
        for i in range(len(self.model.coefs_)):
            self.model.coefs_[i][:] = weights[f"layers.{i}.weight"].T
            self.model.intercepts_[i][:] = weights[f"layers.{i}.bias"]
        del self.model._optimizer

    def run(self, steps: int) -> int:
        self.model.set_params(warm_start=True, max_iter=-(-steps // BATCHES)).fit(*self.data)
        return self.model.n_iter_ * BATCHES

    def next_loss(self) -> float:
        return float(self.model.partial_fit(*next(self.batches)).loss_) / self.loss_scale


class CancerFit:
    """A step is one whole fit of 200 epochs."""

    def __init__(self):
        x, _, y, _ = train_test_split(
            *load_breast_cancer(return_X_y=True), test_size=0.2, random_state=0
        )
        self.data = StandardScaler().fit_transform(x).astype(np.float32), y

    def run(self, fits: int) -> int:
        for seed in range(fits):
            MLPClassifier(
                hidden_layer_sizes=(20, 10),
                learning_rate_init=1e-3,
                batch_size=200,
                max_iter=200,
                alpha=1e-4,
                n_iter_no_change=np.inf,
                random_state=seed,
            ).fit(*self.data)
        return fits
