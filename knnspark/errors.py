"""The errors that knnspark raises."""

import re
from collections.abc import Iterator
from contextlib import contextmanager


class KNNSparkError(Exception):
    """The root of every error that knnspark raises."""


class ParamError(KNNSparkError, ValueError):
    """A Param or job setting is not allowed, alone or with another."""


class DataError(KNNSparkError, ValueError):
    """A table, column or value can't be used as it is."""


_IN_TRACEBACK = re.compile(r"^\s*knnspark\.errors\.\w+: (.+)$", re.MULTILINE)


@contextmanager
def worker_errors_unwrapped() -> Iterator[None]:
    """Raise a worker's error as our own, since Spark hands it over as the text of a traceback."""
    try:
        yield
    except KNNSparkError:
        raise
    except Exception as error:
        if found := _IN_TRACEBACK.search(str(error)):
            raise DataError(found[1]) from None
        raise
