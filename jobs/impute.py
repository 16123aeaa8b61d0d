"""spark-submit jobs/impute.py --config conf/impute.toml"""

import sys

from knnspark.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["impute", *sys.argv[1:]]))
