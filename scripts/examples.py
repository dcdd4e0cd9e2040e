"""Write the synthetic photographs and videos that the guides use: python scripts/examples.py FOLDER"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.examples import write_examples

if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    write_examples(Path(sys.argv[1]))
