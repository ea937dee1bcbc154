"""Writes numpy_arrays.npz, so that the readers are tested on what NumPy itself writes."""
from pathlib import Path

import numpy as np

counting = np.arange(24).reshape(2, 3, 4)
arrays = {f"u{size}": counting.astype(f"<u{size}") for size in (1, 2, 4, 8)}
arrays |= {f"negative {t}": (-counting).astype(t) for t in "i1 <i2 >i4 <i8 <f2 >f4 <f8".split()}
arrays["fortran"] = np.asfortranarray(counting.astype(">f8"))
arrays["bool"] = np.array([True, False])
arrays["half"] = np.array([2.0**-24, 0.333251953125, 65504, -np.inf], "f2")
arrays["scalar"] = np.float32(2.5)
arrays["empty"] = np.zeros((0, 3))
np.savez_compressed(Path(__file__).with_suffix(".npz"), **arrays)
