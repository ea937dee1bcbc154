"""Where the Rust programs are, and how they are built."""

import os
import subprocess
import sys
from pathlib import Path

PEERS_DIRECTORY = Path(__file__).resolve().parents[1]
ROOT = PEERS_DIRECTORY.parents[1]
PEERS_TARGET = Path(os.environ.get("CARGO_TARGET_DIR", PEERS_DIRECTORY / "rust/target")).resolve()

RUST_WORKER = PEERS_TARGET / "release/examples/peers"
TAPEGRAD = os.environ.get("TAPEGRAD", ROOT / "target/release/tapegrad")
SAME_WORK = os.environ.get("TAPEGRAD_SAME_WORK", ROOT / "target/release/examples/same_work")


def build(directory: Path, target: Path, *arguments: str, **environment: str) -> None:
    command = ["cargo", "build", "--release", "--target-dir", target, *arguments]
    if subprocess.run(command, cwd=directory, env=os.environ | environment).returncode:
        sys.exit(f"the build in {directory} failed")


def build_rust_worker() -> None:
    flags = "-C target-cpu=native"
    build(PEERS_DIRECTORY / "rust", PEERS_TARGET, "--locked", "--examples", RUSTFLAGS=flags)


def build_tapegrad() -> None:
    if "TAPEGRAD" not in os.environ:
        build(ROOT, ROOT / "target", "--package", "tapegrad-cli")


def bench_command(name: str) -> list:
    where = ["--manifest-path", ROOT / "Cargo.toml", "--target-dir", ROOT / "target"]
    return ["cargo", "bench", "--quiet", *where, "--bench", name, "--"]


def build_benches() -> None:
    build(ROOT, ROOT / "target", "--bench", "engine", "--bench", "derivatives")


def build_same_work() -> None:
    if "TAPEGRAD_SAME_WORK" not in os.environ:
        build(ROOT, ROOT / "target", "--features", "files", "--example", "same_work")
