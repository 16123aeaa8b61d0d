"""spark-submit jobs/neighbors.py --config conf/neighbors.toml"""

import sys

from knnspark.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["neighbors", *sys.argv[1:]]))
