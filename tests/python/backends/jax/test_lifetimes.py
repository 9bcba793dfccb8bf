"""Memory, threads, the entry limit and other processes."""

import gc
import logging
import subprocess
import sys
import textwrap
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import jax
from jax_checks import accelerated, assert_compiles, assert_same, hit, sample

import pyhook


class Model:
    def __init__(self, seed):
        self.weight = sample(seed=seed)

    def loss(self, x):
        return (x * self.weight).sum()

    def gradient(self, x):
        return jax.grad(self.loss)(x)


def test_arguments_results_and_models_are_freed():
    fast, model, x = accelerated(Model.gradient), Model(1), sample()
    results = [fast(model, x), hit(fast, model, x)]
    alive = [weakref.ref(each) for each in (model, model.weight, x, *results)]
    del model, x, results
    gc.collect()
    assert [each() for each in alive] == [None] * 5


def test_function_and_its_arrays_are_freed():
    def make(weight):
        return lambda x: x * weight

    weight = sample(seed=1)
    fast = assert_compiles(make(weight), sample())
    alive = [weakref.ref(each) for each in (fast, fast.__wrapped__, weight)]
    del fast, weight
    gc.collect()
    assert [each() for each in alive] == [None] * 3


def test_instances_share_an_entry():
    fast, x = accelerated(Model.loss, max_entries=2), sample()
    for seed in range(10):
        assert_same(fast(Model(seed), x), Model(seed).loss(x))
    assert pyhook.stats(fast).compiles == 1


def test_entry_limit(caplog):
    fast, x = accelerated(lambda x, name: x * len(name), max_entries=2), sample()
    with caplog.at_level(logging.WARNING, "pyhook"):
        for length in range(1, 6):
            assert_same(fast(x, "a" * length), x * length)
    assert len(caplog.records) == 1
    assert "name" in caplog.records[0].getMessage()
    assert_same(hit(fast, x, "a"), x * 1)


def test_threads_that_miss_together_share_an_entry_and_see_no_tracer():
    fast, parameters = accelerated(lambda tree, x: tree["w"] * x), {"w": sample(seed=99)}
    start = threading.Barrier(4)

    def work(seed):
        start.wait()
        x = sample(seed=seed)
        for _ in range(50):
            assert_same(fast(parameters, x), parameters["w"] * x)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert pyhook.stats(fast).compiles == 1


def test_global_that_changes_while_threads_run_stops_compiling():
    weight = None
    fast, x = pyhook.accelerate(lambda x: x * weight, backend="jax"), sample()
    with ThreadPoolExecutor(1) as pool:
        for seed in range(10):
            weight = sample(seed=seed)
            assert_same(pool.submit(fast, x).result(), x * weight)
    assert pyhook.stats(fast).compiles == 3
    assert "weight keeps changing" in pyhook.explain(fast).details


SCRIPT = """
    import pickle, jax, jax.numpy as jnp, numpy as np, pyhook
    from jax.sharding import Mesh, NamedSharding, PartitionSpec
    from pyhook import guards as g

    jax.config.update("jax_num_cpu_devices", 2)

    @pyhook.accelerate(fallback=False)
    def double(x):
        return x * 2

    data = np.arange(4, dtype="f4")
    mesh = Mesh(jax.devices(), ("rows",))
    places = [*jax.devices(), *(NamedSharding(mesh, PartitionSpec(n)) for n in ("rows", None))]
    arrays = [jax.device_put(data, place) for place in places]
    for x in arrays:
        assert [g.TensorMatchGuard(x).check(y) for y in arrays] == [x is y for y in arrays]
        assert not g.IsNotDenseTensorHoldAllocationMatchGuard().check(x)
    for x in arrays * 2:
        result = pickle.loads(pickle.dumps(double))(x)
        assert result.sharding.is_equivalent_to(x.sharding, 1) and (result == data * 2).all()
    assert pyhook.stats(double).hits == 4, pyhook.explain(double)

    @pyhook.accelerate(fallback=False)
    def total(x):
        x = jax.device_put(x, NamedSharding(mesh, PartitionSpec("rows")))
        specs = {"in_specs": PartitionSpec("rows"), "out_specs": PartitionSpec()}
        return jax.shard_map(lambda part: jax.lax.psum(part, "rows"), mesh=mesh, **specs)(x)

    assert [total(arrays[2]).tolist() for _ in range(2)] == [[2, 4]] * 2
    assert pyhook.stats(total).hits == 1, pyhook.explain(total)
    jax.clear_caches()
    assert pyhook.stats(double).entries == 0

    # Here too, since it lasts: from now on every entry reads all the settings on each hit.
    @pyhook.accelerate
    def hidden_nan(x):
        return jnp.fmax(x / x * 2 * 2 * 2, 0)

    for _ in range(20):
        hidden_nan(arrays[0])
    try:
        with jax.debug_nans(True):
            hidden_nan(arrays[0])
    except FloatingPointError:
        assert "jax_debug_nans is on" in pyhook.explain(hidden_nan).details
    else:
        raise AssertionError("the NaN was not reported")
    assert pyhook.stats(hidden_nan).hits > 0
    double(arrays[0])
"""


def test_devices_shardings_pickling_debugging_and_exit_with_live_entries():
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(SCRIPT)], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert done.stderr.decode().endswith("fell back: jax_debug_nans is on\n")
