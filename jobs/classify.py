"""spark-submit jobs/classify.py --config conf/classify.toml"""

import sys

from knnspark.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["classify", *sys.argv[1:]]))
