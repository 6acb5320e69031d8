"""`python train.py ARGS` is `anerf train ARGS`."""

import sys

from anerf.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
