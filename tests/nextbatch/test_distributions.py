import subprocess
import sys
import tomllib
from pathlib import Path
from zipfile import ZipFile

from tests.support import slow
from tests.support.environments import ROOT, uv


@slow.INSTALLS
def test_the_whole_distribution_holds_the_client_s_files_and_the_models_under_both_names(
    client_wheel, tmp_path
):
    uv("build", "--python", sys.executable, "--out-dir", tmp_path, ROOT)
    whole, client = (set(ZipFile(wheel).namelist()) for wheel in (*tmp_path.glob("*.whl"), client_wheel))
    sources = {
        path.relative_to(ROOT).as_posix()
        for folder in ("nextbatch", "nextbatch/schemas", "schemas", "service", "workers")
        for path in (ROOT / folder).rglob("*.py")
    }
    assert sources <= whole
    assert "nextbatch/py.typed" in client
    assert {name for name in client if ".dist-info" not in name} < whole


def test_both_distributions_have_one_version_and_ask_for_the_same_libraries():
    whole, client = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (ROOT, ROOT / "python-client")
    )
    assert whole["version"] == client["version"]
    assert (
        whole["requires-python"].partition(",")[0] == client["requires-python"]
    )  # only the server has a ceiling
    assert set(client["dependencies"]) < set(whole["dependencies"])


def test_the_client_loads_no_server_code_and_leaves_the_user_s_modules_alone(nextbatch, name):
    for module in ("schemas", "service"):
        Path(f"{module}.py").write_text("mine = True")
    script = f"""
import sys, schemas, service
from nextbatch import *
pool = Client().create_pool({name!r})
pool.add([{{"vector": [1, 2]}}])
assert len(pool.next(1).items) == len(list(pool.export())) == 1 and schemas.mine and service.mine
print(*sys.modules)
"""
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"workers", "numpy", "pyarrow", "flask", "sqlalchemy", "typer", "pydantic_settings"}
