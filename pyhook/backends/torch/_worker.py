"""Runs Inductor in another process, which ends when it has nothing left to do.

A thread would not do: a compile patches `nn.Module` and rewinds the random generator for all.
"""

import contextlib
import dataclasses
import multiprocessing
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import torch
import torch._inductor.config
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx._graph_pickler import GraphPickler, Options
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from pyhook.backends.torch._bundle import Bundle
from pyhook.backends.torch._source import Source
from pyhook.compiler import Refusal, settings_of

_SET_BY_A_COMPILE = ("grad_enabled", "inference_mode", "autocast", "dispatch")


@dataclasses.dataclass(frozen=True)
class _Result:
    name: str  # of an earlier node


def _settings() -> dict[str, str]:
    library: Any = settings_of("torch")
    now: dict[str, str] = library.settings()
    return {k: v for k, v in now.items() if not any(word in k for word in _SET_BY_A_COMPILE)}


def _packed(source: Source) -> bytes:
    nodes = [
        (n.op, n.target, *torch.fx.map_arg((n.args, n.kwargs), lambda x: _Result(x.name)), n.name)
        for n in source.module.graph.nodes
    ]
    left_out: Any = dict.fromkeys(("module", "fake_mode", "constants", "floats", "outputs"))
    rest = source._replace(graph=dataclasses.replace(source.graph, **left_out), module=None)
    parts = source.graph.fake_mode.shape_env, nodes, rest
    state = torch.get_num_threads(), torch.get_default_dtype(), _settings()
    graph = GraphPickler.dumps(parts, Options(ops_filter=None))
    return pickle.dumps((*state, torch._inductor.config.save_config(), graph))


def _unpacked(message: bytes) -> Source:
    threads, dtype, settings, inductor_settings, packed = pickle.loads(message)
    torch.set_num_threads(threads)
    torch.set_default_dtype(dtype)
    torch._inductor.config.load_config(inductor_settings)
    if unlike := [name for name, value in _settings().items() if value != settings[name]]:
        raise Refusal(f"another process has another {unlike[0]}")
    mode = FakeTensorMode(shape_env=ShapeEnv(), allow_fallback_kernels=False)
    _, nodes, source = GraphPickler.loads(packed, mode)
    graph, made = torch.fx.Graph(), dict[str, torch.fx.Node]()
    for op, target, args, kwargs, name in nodes:
        operands = torch.fx.node.map_aggregate(
            (args, kwargs), lambda x: made[x.name] if type(x) is _Result else x
        )
        made[name] = graph.create_node(op, target, *operands, name)
    module = torch.fx.GraphModule(torch.nn.Module(), graph)
    rest = dataclasses.replace(source.graph, fake_mode=mode)
    return Source(rest, module, source.settings, source.is_cautious)


def serve(descriptor: int) -> NoReturn:
    """The other process's main function."""
    signal.pthread_sigmask(signal.SIG_SETMASK, ())  # The thread that started it blocks them all.
    connection, messages = Connection(descriptor), queue.SimpleQueue[bytes]()

    def listen() -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                messages.put(connection.recv_bytes())
        os._exit(0)  # The program has ended, perhaps in the middle of a compile.

    threading.Thread(target=listen, daemon=True).start()
    from pyhook.backends.torch._inductor import compile_source

    while True:
        try:
            bundle = compile_source(_unpacked(messages.get()))
            connection.send(bundle if bundle.is_portable else "its code cannot leave a process")
        except Exception as error:
            connection.send(f"a background compile raised {error!r}")


@contextlib.contextmanager
def _process() -> Iterator[Connection]:
    ours, theirs = multiprocessing.Pipe()
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYHOOK_")}
    environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    program = f"from {__name__} import serve; serve({theirs.fileno()})"
    quiet: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", program],
            env=environment,
            pass_fds=[theirs.fileno()],
            start_new_session=True,  # Ctrl-C is the program's.
            **quiet,
        )
    try:
        with ours:
            yield ours
    finally:
        process.kill()  # A fork of the program may hold the pipe open.
        process.wait()


class _Worker:
    def __init__(self) -> None:
        self.requests: weakref.WeakSet[Request] = weakref.WeakSet()
        self._running = contextlib.ExitStack()
        self._connection: Connection | None = None

    def answer(self, request: "Request") -> Bundle | str:
        self.requests.discard(request)
        answer = None
        try:
            self._connection = self._connection or self._running.enter_context(_process())
            self._connection.send_bytes(request.message)
            answer = self._connection.recv()
        except (EOFError, OSError) as error:
            return f"the process that compiles has failed with {error!r}"
        finally:
            if answer is None or not self.requests:
                self._connection = None
                self._running.close()
        return answer  # type: ignore[no-any-return]


_workers: dict[int, _Worker] = {}  # by process, since a fork must leave its parent's alone


class Request:
    """It is made on the caller's thread, and called on pyhook's own."""

    def __init__(self, source: Source) -> None:
        self.message = _packed(source)
        self._worker = _workers.setdefault(os.getpid(), _Worker())
        self._worker.requests.add(self)

    def __call__(self) -> Bundle:
        if isinstance(answer := self._worker.answer(self), str):
            raise Refusal(answer)
        return answer
