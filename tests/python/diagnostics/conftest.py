import gc

import pytest


@pytest.fixture
def no_collector():
    """Other libraries' finalisers and callbacks would be offered to `enable`."""
    gc.disable()
    yield
    gc.enable()
