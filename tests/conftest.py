import os
import shlex
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from typer.testing import CliRunner

import benchmarks  # noqa: F401 (keeps Ultralytics offline)
import nonmax

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # before anything imports Triton

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.register_profile("thorough", deadline=None, database=None, max_examples=1500)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """Real detector output, which its licences keep out of the repository."""
    folder = Path(os.environ.get("NONMAX_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs real detector output: set NONMAX_DATA to its folder")
    return folder


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs the command in an empty folder, and returns what it printed."""
    from nonmax.cli import build_app  # needs polars, which `make test-gpu` does not

    monkeypatch.chdir(tmp_path)

    def run(line, fails=False):
        result = CliRunner().invoke(build_app(), shlex.split(line), catch_exceptions=False)
        assert result.exit_code == fails, result.output
        if fails:
            assert result.stderr.count("\n") == 1, "an error is one line"
        return result.stderr if fails else result.stdout

    yield run
    nonmax.set_threads(None)
