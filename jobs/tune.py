"""spark-submit jobs/tune.py classify --config conf/tune.toml"""

import sys

from knnspark.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["tune", *sys.argv[1:]]))
