import gc
import os
import signal
import zlib

import pytest

import pyhook


def _is_in_share(item, variable):
    """The variable is K/N. A case's share goes by its name, whatever else is collected."""
    part, parts = map(int, os.environ.get(variable, "1/1").split("/"))
    return zlib.crc32(f"{item.path.name}::{item.name}".encode()) % parts == part - 1


def pytest_collection_modifyitems(config, items):
    def is_run(item):
        is_costly = item.get_closest_marker("costly")
        return _is_in_share(item, "PYHOOK_TEST_PART" if is_costly else "PYHOOK_TEST_SHARE")

    left_out = {item for item in items if not is_run(item)}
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
