import sys
from pathlib import Path

# The references are those that the benchmark checks against.
sys.path.append(str(Path(__file__).parents[3] / "bench"))
