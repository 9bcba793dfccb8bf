import gc
import os
import signal

import pytest

import pyhook


@pytest.fixture(autouse=True, scope="session")
def private_cache_folder(tmp_path_factory):
    os.environ["PYHOOK_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_interrupts():
    """A background job starts with SIGINT ignored, and its children would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="module")
def quick_collections():
    """Each full collection would otherwise walk all that the tensor libraries have made."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def fresh_caches():
    yield
    left_on = pyhook._core.set_handler(None)
    pyhook.reset()
    assert left_on is None


@pytest.fixture
def no_collector():
    """Other libraries' finalisers and callbacks would be offered to `enable`."""
    gc.disable()
    yield
    gc.enable()
