"""Why a test runs only with `--all`, which keeps `make test` to a few minutes."""

import pytest

BREAKS = pytest.mark.slow("kill, stall, overload or restart servers of their own")
CLUSTER = pytest.mark.slow("start several hosts, with PostgreSQL, Redis and S3")
INSTALLS = pytest.mark.slow("build or install packages, or download a large model")
BROWSER = pytest.mark.slow("drive a browser")
MANY = pytest.mark.slow("play through long histories, simulations or generated requests")
CHECKER = pytest.mark.slow("run the type checker")
POLLS = pytest.mark.slow("wait for many polls of an annotation tool")
