"""What the benchmark scripts share."""

import sys
from pathlib import Path

# The benchmarks that start servers do so as the tests do.
sys.path.append(str(Path(__file__).parents[2] / "tests"))
