"""Why a test runs only with `--all`, which keeps `make test` to a few minutes."""

import pytest

BREAKS = pytest.mark.slow("kill, stall, overload or restart servers of their own")
CLUSTER = pytest.mark.slow("start several hosts, with PostgreSQL, Redis and S3")
INSTALLS = pytest.mark.slow("install a release or a package in a new environment")
BROWSER = pytest.mark.slow("drive a browser")
MANY = pytest.mark.slow("play through long or generated histories")
