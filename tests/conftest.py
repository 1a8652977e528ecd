import os
from pathlib import Path

import pytest
from hypothesis import settings

# The first example of a property may compile a kernel, so there is no deadline.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which is not part of the project."""
    folder = os.environ.get("RETRODICT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set RETRODICT_DATA to the public data listed in docs/development.md")
    return Path(folder)
