import gc
import os
import signal

import pytest

import pyhook


def pytest_collection_modifyitems(config, items):
    """With PYHOOK_TEST_PART=K/N, only every Nth costly case runs, starting at the Kth."""
    part, parts = map(int, os.environ.get("PYHOOK_TEST_PART", "1/1").split("/"))
    costly = [item for item in items if item.get_closest_marker("costly")]
    left_out = set(costly) - set(costly[part - 1 :: parts])
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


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
