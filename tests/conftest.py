import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("STRIKEPOINT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("STRIKEPOINT_DATA does not name the folder of real measurements")
    return Path(folder)
