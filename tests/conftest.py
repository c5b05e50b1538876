import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.register_profile("thorough", deadline=None, database=None, max_examples=1500)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """Real detector output, which its licences keep out of the repository."""
    folder = os.environ.get("NONMAX_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs real detector output: set NONMAX_DATA to its folder")
    return Path(folder)
