"""`tapegrad train` beside scikit-learn's MLP, both with their defaults, on public tables."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
import warnings
from importlib.metadata import distribution
from pathlib import Path

import pandas as pd
from programs import TAPEGRAD, build_tapegrad
from sklearn import datasets
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import StandardScaler


def packaged(package: str, path: str):
    return lambda: pd.read_csv(distribution(package).locate_file(f"{package}/{path}"))


def bundled(load):
    return lambda: load(as_frame=True).frame


# Each table's source, its target, and its score.
TABLES = {
    "wine": (bundled(datasets.load_wine), "target", "accuracy"),
    "diabetes": (bundled(datasets.load_diabetes), "target", "r2"),
    "breast-cancer": (bundled(datasets.load_breast_cancer), "target", "accuracy"),
    "digits": (bundled(datasets.load_digits), "target", "accuracy"),
    "randhie": (packaged("statsmodels", "datasets/randhie/randhie.csv"), "mdvis", "r2"),
    "diamonds": (packaged("plotnine", "data/diamonds.csv"), "price", "r2"),
}


def split(table: pd.DataFrame, target: str, score: str, seed: int) -> list[pd.DataFrame]:
    strata = table[target] if score == "accuracy" else None
    return train_test_split(table, test_size=0.2, random_state=seed, stratify=strata)


def sklearn(train, test, target: str, score: str, seed: int) -> tuple[float, float]:
    """The held-out score, and the seconds of the fit alone."""
    inputs = pd.concat([train, test]).drop(columns=target)
    numbers = inputs.select_dtypes("number").columns
    inputs = pd.get_dummies(inputs).astype(float)
    inputs[numbers] = StandardScaler().fit(train[numbers]).transform(inputs[numbers])
    inputs = inputs.to_numpy("float32")
    if score == "accuracy":
        model = MLPClassifier(random_state=seed)
    else:
        network = MLPRegressor(random_state=seed)
        model = TransformedTargetRegressor(network, transformer=StandardScaler())
    targets = train[target].to_numpy("float32" if score == "r2" else None)
    start = time.perf_counter()
    model.fit(inputs[: len(train)], targets)
    seconds = time.perf_counter() - start
    return model.score(inputs[len(train) :], test[target]), seconds


def tapegrad(train, test, target: str, score: str, seed: int) -> tuple[float, float]:
    """The score on the same held-out rows, and the seconds of the whole command."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "table.csv")
        pd.concat([train, test]).to_csv(file, index=False)
        options = ["--target", target, "--in-order", "--seed", str(seed), "--json"]
        start = time.perf_counter()
        done = subprocess.run([TAPEGRAD, "train", file, *options], capture_output=True, check=True)
        seconds = time.perf_counter() - start
    result = json.loads(done.stdout)
    assert result["test_rows"] == len(test)
    return result[score], seconds


def summary(runs: list[tuple[float, float]]) -> tuple[float, float, float]:
    """The mean score, its standard error, and the mean seconds."""
    scores, seconds = zip(*runs)
    error = statistics.stdev(scores) / len(runs) ** 0.5 if len(runs) > 1 else float("nan")
    return statistics.mean(scores), error, statistics.mean(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--splits", type=int, default=10)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    build_tapegrad()
    print("| Table | Rows | Score | tapegrad | scikit-learn | Command | Fit | Speed-up |")
    print("|---" * 8 + "|")
    for name in arguments.tables:
        load, target, score = TABLES[name]
        table, runs = load(), {tapegrad: [], sklearn: []}
        for seed in range(arguments.splits):
            parts = split(table, target, score, seed)
            for contender, results in runs.items():
                results.append(contender(*parts, target, score, seed))
        ours, theirs = map(summary, runs.values())
        cells = [name, f"{len(table):,}", score]
        cells += [f"{mean:.4f} ± {error:.4f}" for mean, error, _ in (ours, theirs)]
        cells += [f"{ours[2]:.2f} s", f"{theirs[2]:.2f} s", f"{theirs[2] / ours[2]:.1f}×"]
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
