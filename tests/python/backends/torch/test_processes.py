"""Warm restarts, DistributedDataParallel, fork and exit: each needs processes of its own."""

import os
import subprocess
import sys
import textwrap

RESTART = """
    import sys, torch, pyhook

    def helper(x):
        return x * {rate}

    @pyhook.accelerate(backend="torch", fallback=False)
    def function(x):
        return helper(x)

    x = torch.ones(4, 8, requires_grad=True)
    function(x)
    result = function(x)
    result.sum().backward()
    assert pyhook.stats(function).hits == 1
    from_disk = "loaded from the disk cache" in pyhook.explain(function).details
    assert from_disk == ("torch._inductor.compile_fx" not in sys.modules)
    print(result.mean().item(), x.grad.mean().item(), from_disk)
"""

SHARED_KERNEL = """
    import sys, torch, pyhook

    fast = pyhook.accelerate(lambda x, y: (x * 2, y @ y), backend="torch", fallback=False)
    for size in sys.argv[1:]:
        for _ in range(2):
            doubled, squared = fast(torch.ones(4, 8), torch.ones(int(size), int(size)).double())
        from_disk = "loaded from the disk cache" in pyhook.explain(fast).details
        print(doubled.mean().item(), squared.mean().item(), from_disk)
        pyhook.reset(fast)
"""

DISTRIBUTED = """
    import copy, gc, sys, torch, pyhook
    import torch.distributed.nn  # Imported later, it would keep the group as a default argument.
    from torch import distributed, nn

    rank = int(sys.argv[1])
    distributed.init_process_group("gloo", f"file://{sys.argv[2]}", rank=rank, world_size=2)
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8))
    reference = copy.deepcopy(model)
    fast = pyhook.accelerate(model, backend="torch", fallback=False)
    torch.manual_seed(rank)
    x = torch.randn(4, 8)

    def train(network):
        parallel = nn.parallel.DistributedDataParallel(network)
        optimizer, losses = torch.optim.SGD(parallel.parameters(), lr=0.2), []
        for _ in range(20):
            optimizer.zero_grad()
            loss = nn.functional.mse_loss(parallel(x), x)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        return losses

    losses = train(fast)
    torch.testing.assert_close(losses, train(reference), rtol=1e-4, atol=1e-6)
    assert losses[-1] < losses[0] / 2
    assert pyhook.stats(fast).hits == 19, pyhook.explain(fast)
    print(model[0].weight.tolist())
    gc.collect()  # Gloo's workers must end with the group, before Python exits.
    distributed.destroy_process_group()
"""

FORK = """
    import multiprocessing, torch, pyhook

    @pyhook.accelerate(backend="torch", fallback=False)
    def doubled(x):
        return x * 2

    def hits(_):
        return doubled(torch.ones(4, 8)).sum().item(), pyhook.stats(doubled).hits

    doubled(torch.ones(4, 8))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply(hits, [0]), pool.apply(doubled, [torch.ones(4, 8)]).sum().item())
"""


def start(folder, script, *arguments, **environment):
    path = folder / "script.py"
    path.write_text(textwrap.dedent(script))
    return subprocess.Popen(
        [sys.executable, path, *arguments],
        env=os.environ | {"OMP_NUM_THREADS": "1"} | environment,
        stdout=subprocess.PIPE,
        text=True,
    )


def output_of(*processes):
    try:
        outputs = [process.communicate(timeout=600)[0].strip() for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(processes)
    return outputs


def test_a_second_process_loads_the_code_unless_it_is_stale_or_damaged(tmp_path):
    cache = tmp_path / "cache"

    def run(rate):
        return output_of(start(tmp_path, RESTART.format(rate=rate), PYHOOK_CACHE_DIR=str(cache)))

    assert run(2) == ["2.0 2.0 False"]
    (stored,) = cache.iterdir()
    assert run(2) == ["2.0 2.0 True"]
    assert run(3) == ["3.0 3.0 False"]
    stored.write_bytes(stored.read_bytes()[:-100])
    assert run(2) == ["2.0 2.0 False"]


def test_a_new_graph_may_share_a_kernel_with_one_from_the_disk(tmp_path):
    def run(*sizes):
        cache = str(tmp_path / "cache")
        return output_of(start(tmp_path, SHARED_KERNEL, *sizes, PYHOOK_CACHE_DIR=cache))[0]

    assert run("3") == "2.0 3.0 False"
    assert run("3", "5").splitlines() == ["2.0 3.0 True", "2.0 5.0 False"]


def test_training_under_distributed_data_parallel(tmp_path):
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    processes = []
    for rank in "01":
        folder = tmp_path / rank
        folder.mkdir()
        store = tmp_path / "store"
        processes.append(start(folder, DISTRIBUTED, rank, store, GLOO_SOCKET_IFNAME=loopback))
    first, second = output_of(*processes)
    assert first == second != ""


def test_a_forked_worker_hits_and_both_exit_cleanly(tmp_path):
    assert output_of(start(tmp_path, FORK)) == ["(64.0, 1) 64.0"]
