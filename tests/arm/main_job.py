"""Classifies a generated scan with the command that the arguments name, and checks the result."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import make_scene

LEAST_ACCURACY = 0.95


def main():
    points, truth = make_scene.scene()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "scene.npy", points.astype(np.float32))
        words = ["run", "aerial", folder / "scene.npy", "-o", folder / "scores.npy"]
        subprocess.run([*sys.argv[1:], *words, "--png", folder / "out.png"], check=True)
        accuracy = np.mean(np.load(folder / "scores.npy").argmax(axis=1) == truth)
    print(f"accuracy {accuracy:.4f}; expected at least {LEAST_ACCURACY}")
    return 0 if accuracy >= LEAST_ACCURACY else 1


if __name__ == "__main__":
    sys.exit(main())
