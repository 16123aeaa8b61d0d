"""spark-submit jobs/regress.py --config conf/regress.toml"""

import sys

from knnspark.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["regress", *sys.argv[1:]]))
