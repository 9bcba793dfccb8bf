"""Runs SOT on one frame, and gives back code and guards or the reason why not."""

from dataclasses import dataclass
from types import CodeType
from typing import Any

import numpy as np
import paddle

from pyhook import Frame
from pyhook import guards as g
from pyhook.backends.paddle._codegen import Codegen
from pyhook.backends.paddle._executor import Executor, Router, last_line
from pyhook.backends.paddle._floats import may_be_constant
from pyhook.backends.paddle._graph import EagerRules, Graph, TranslateAgain
from pyhook.backends.paddle._guards import ChainBuilder
from pyhook.backends.paddle._isolation import PrivateCaches, private_state, undisturbed
from pyhook.backends.paddle._layers import hidden_from_sot
from pyhook.backends.paddle._paths import Paths, keeping_alive
from pyhook.backends.paddle._reads import Reads
from pyhook.backends.paddle._sot import Variable, exceptions, opcode_executor, utils, virtual_frame
from pyhook.backends.paddle._strict_check import StrictCheck
from pyhook.backends.paddle._values import require_tensor

_MAX_ATTEMPTS = 8
_PLAIN_TENSORS = (paddle.Tensor, paddle.base.framework.EagerParamBase, np.ndarray)


@dataclass
class Translation:
    code: CodeType | None = None
    guards: list[g.GuardNodeBase] | None = None  # None: whatever the arguments
    reason: str | None = None  # why there is no code, or else why the graph broke
    error: Exception | None = None
    summary: str = ""  # of the error, in SOT's words
    lambdas: int = 0
    resumes: bool = False
    replays: bool = False  # A graph runs one operation at a time.
    provisional: bool = False  # SOT wants to translate the next call differently


def translate_as_eager(
    frame: Frame, caches: PrivateCaches, router: Router, check: StrictCheck | None
) -> Translation:
    """For decorated functions, whose results and side effects must be the interpreter's."""
    first = next(iter(frame.f_locals.values()), None)
    owner = (frame.f_code, id(first) if isinstance(first, paddle.nn.Layer) else None)
    rules = EagerRules(caches.floats, owner)
    options = {"training": paddle.is_grad_enabled()}
    # However small a graph is, the trial will tell whether it pays.
    with undisturbed(), private_state(caches), utils.min_graph_size_guard(0):
        for _ in range(_MAX_ATTEMPTS):
            try:
                translation = _translate(frame, options, check, rules, router)
            except TranslateAgain:
                continue
            if not translation.provisional:
                return translation
    return Translation(reason=f"SOT's translation did not settle in {_MAX_ATTEMPTS} attempts")


def translate_as_to_static(
    frame: Frame, options: dict[str, Any], check: StrictCheck | None
) -> Translation:
    with undisturbed():
        return _translate(frame, options, check)


def _translate(
    frame: Frame,
    options: dict[str, Any],
    check: StrictCheck | None,
    rules: EagerRules | None = None,
    router: Router | None = None,
) -> Translation:
    paths = Paths(frame)
    reads = Reads(paths, as_eager=rules is not None)
    codegen = Codegen(frame.f_code, frame.f_globals, router.dispatcher if router else None)
    if check is not None:
        codegen.gen_load_weakly(check)
        codegen.gen_call_function(0)
        codegen.gen_pop_top()
    graph = Graph(codegen, reads, rules, options)
    result = _simulate(graph, paths, reads, router)
    result.resumes = codegen.resumes
    result.replays = any(program.needs_tape for program in codegen.programs)
    result.provisional = not graph.need_cache
    if result.error is not None:
        if not _depends_on_values(result.error):
            return result
        for name, value in frame.f_locals.items():
            if isinstance(value, paddle.Tensor):
                require_tensor(paths, paths.variable(name))

    changing: list[str] = []

    def may_vary(variable: Variable) -> bool:
        if rules is None or may_be_constant(rules.floats, rules.owner, variable):
            return False
        changing.append(paths.of(variable).label)
        return True

    builder = ChainBuilder(paths, reads, may_vary)
    result.guards, result.lambdas = builder.build(graph), len(builder.lambdas)
    failing = next((node for node in result.guards if not node.check(frame)), None)
    if failing is not None:
        result.code, result.guards = None, None
        result.reason = f"a value is different each time it is read: {failing.stringify()}"
    elif changing:
        result.code = None
        result.reason = f"the float {changing[0]} keeps changing, and cannot be a graph's input"
    elif rules is not None and (unusual := _unusual_tensor(paths) or _reordered_list(paths)):
        result.code, result.reason = None, unusual
    if result.code is not None and result.guards is not None:
        result.guards += [keeping_alive(program, "its graph") for program in codegen.programs]
        result.guards += [program.validity_guard() for program in codegen.programs]
        if check is not None:
            check.follow(graph, frame)
    return result


def _simulate(graph: Graph, paths: Paths, reads: Reads, router: Router | None) -> Translation:
    executor = None
    try:
        with reads.intercepting(graph):
            vframe = virtual_frame.VirtualFrame.from_real_frame(paths.frame, graph)
            executor = Executor(vframe, graph, paths, reads, router)
            executor.check_code_simulatable()
            utils.InfoCollector().attach(utils.CompileCountInfo, paths.frame.f_code)
            code = executor.transform(paths.frame)[0].code
    except Exception as error:
        reason = reads.at_line(last_line(error))
        return Translation(reason=reason, error=error, summary=_summary(error))
    finally:
        if executor is not None:
            codegen = graph.pycode_gen
            executor.cleanup()
            graph.pycode_gen = codegen  # Making guards may make variables, which need it.
        opcode_executor.OpcodeExecutorBase.call_stack.clear()
    if code is None:
        return Translation(reason=f"a graph of {graph.size} operations is below MIN_GRAPH_SIZE")
    return Translation(hidden_from_sot(code), reason=executor.break_reason)


def _summary(error: Exception) -> str:
    try:
        return str(opcode_executor.OpcodeExecutorBase.error_message_summary(error))
    except (OSError, IndexError):  # It quotes source, which may be gone.
        return str(error)


def _depends_on_values(error: Exception) -> bool:
    """A plain FallbackError names a construct that SOT lacks. Other calls would meet it too."""
    return type(error) is not exceptions.FallbackError


def _reordered_list(paths: Paths) -> str | None:
    """SOT walks a LayerList by index, and eager mode in the order of its dict."""
    for place in paths.places:
        if isinstance(place.value, paddle.nn.LayerList):
            names = list(place.value._sub_layers)
            if names != [str(index) for index in range(len(names))]:
                return f"the layers of {place.label} are not in the order of their indices"
    return None


def _unusual_tensor(paths: Paths) -> str | None:
    """SOT takes a subclass for its base class, and a sparse tensor for one with no data."""
    for place in paths.tensors:
        tensor = place.value
        if type(tensor) not in _PLAIN_TENSORS:
            return f"{place.label} is of the subclass {type(tensor).__name__}"
        if isinstance(tensor, paddle.Tensor) and (tensor.is_sparse() or tensor.is_selected_rows()):
            return f"{place.label} is a sparse tensor"
    return None
