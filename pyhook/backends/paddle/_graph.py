"""SOT's graph builder, made to build no guards and to keep to what eager mode would do."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

import paddle

from pyhook.backends.paddle import _sot
from pyhook.backends.paddle._codegen import Codegen
from pyhook.backends.paddle._floats import lift
from pyhook.backends.paddle._layers import missing_data, shallow_copy, user_part
from pyhook.backends.paddle._program import Program
from pyhook.backends.paddle._reads import Reads
from pyhook.backends.paddle._replay import Replay
from pyhook.backends.paddle._sot import Variable, callables, exceptions, trackers
from pyhook.backends.paddle._sot_fixes import break_graph, check_operation, check_symbolic
from pyhook.backends.paddle._views import Views
from pyhook.compiler import History


@dataclass
class EagerRules:
    """What a decorated function needs beyond `to_static`, to give eager mode's results."""

    floats: History
    owner: Hashable  # whose floats these are
    native: set[object] = field(default_factory=set)  # instructions to leave to the interpreter


class TranslateAgain(BaseException):
    """Something was learnt that changes the translation. SOT must not take this for an error."""


class Graph(_sot.function_graph.FunctionGraph):  # type: ignore[misc]
    guard_fn = guard_chain = None

    def __init__(
        self, codegen: Codegen, reads: Reads, rules: EagerRules | None, options: dict[str, Any]
    ) -> None:
        super().__init__(codegen._origin_code, {}, **options)
        self.pycode_gen = codegen
        self.size = 0  # in operations
        self._reads = reads
        self._rules = rules
        self._views = Views()
        self._untraced_layers: dict[int, Any] = {}
        self._results: list[list[Variable]] = []  # of each operation

    def call_layer(self, layer: Variable, weak_ref: bool, *args: Any, **kwargs: Any) -> Any:
        if self._rules is not None and (part := user_part(layer.value)) is not None:
            reason = f"{type(layer.value).__name__} runs {part}, which SOT cannot guard"
            raise exceptions.BreakGraphError(exceptions.OtherInlineCallBreak(reason))
        if missing := missing_data(layer.value):
            self.add_global_guarded_variable(layer)
            raise exceptions.ConditionalFallbackError(missing)
        tracker = trackers.DanglingTracker()
        copy = callables.PaddleLayerVariable(shallow_copy(layer.value), self, tracker)
        self._untraced_layers[id(copy.value)] = shallow_copy(layer.value)
        return super().call_layer(copy, False, *args, **kwargs)

    def call_tensor_method(self, method_name: str, *args: Any, **kwargs: Any) -> Any:
        rules = self._rules
        if rules is not None and method_name == "__setattr__":
            break_graph("setting an attribute of a tensor")
        if rules is not None and len(args) == 2:
            args = (args[0], lift(rules.floats, rules.owner, method_name, *args))
        return super().call_tensor_method(method_name, *args, **kwargs)

    def symbolic_call(
        self, infer_meta_fn: Any, compute_fn: Any, func: Any, api_type: Any, *args: Any, **kw: Any
    ) -> Any:
        if self._rules is None:
            return super().symbolic_call(infer_meta_fn, compute_fn, func, api_type, *args, **kw)
        if self._reads.position in self._rules.native:
            break_graph("a view that outlives the graph")
        check_operation(func, _name(func), args, kw)
        if api_type is _sot.function_graph.APIType.SYMBOLIC:
            check_symbolic(func, args)
        if func is paddle.static.setitem and self._views.is_shared(args[0]):
            break_graph("a write to a tensor that others can see")
        result = super().symbolic_call(infer_meta_fn, compute_fn, func, api_type, *args, **kw)
        self._views.note(_name(func), [*args, *kw.values()], result, self._reads.position)
        self._results.append(list(filter(self._is_graph_output, result.flatten_inner_vars())))
        return result

    def compile_graph(self, *ret_vars: Variable) -> Any:
        if self._rules is not None:
            returned = [inner for outer in ret_vars for inner in outer.flatten_inner_vars()]
            outputs = self._find_tensor_outputs(returned)
            if escaping := self._views.escaping(outputs):
                self._rules.native |= escaping
                raise TranslateAgain
            ret_vars += tuple(self._unused_results(outputs))
        compiled = super().compile_graph(*ret_vars)
        self.size = compiled[0].graph_size()
        return compiled

    def _unused_results(self, outputs: Iterable[Variable]) -> list[Variable]:
        """Unless these are outputs, Paddle leaves their operations out, errors and draws too."""
        statements = self.sir_builder.current_sir.statements
        made = _names([statement.outputs for statement in statements])  # A break undoes some.
        unused = made - _names([statement.inputs for statement in statements])
        unused -= {output.var_name for output in outputs}
        return [
            results[0]
            for results in self._results
            if results and all(result.var_name in unused for result in results)
        ]

    def compile_function(self, compile_graph_result: Any, ret_vars: list[Variable]) -> None:
        run, description = compile_graph_result
        if not description[0].statements:
            run = list  # It is called with no inputs, so it gives no outputs.
        elif self._rules is not None or not _sot_is_reporting():
            replay = Replay(description[0], self._untraced_layers, self.parameters_holder)
            needs_tape = self._needs_tape(run.partial_program)
            run = Program(run, replay, transparent=self._rules is not None, needs_tape=needs_tape)
            if self._rules is not None and self._reads.has_handlers and not run.repeatable:
                raise exceptions.FallbackError("a try or with block has a graph with side effects")
        super().compile_function((run, description), ret_vars)

    def _needs_tape(self, partial: Any) -> bool:
        if self._rules is None and partial._backend.is_cinn():
            return False  # The caller of `to_static` has asked for CINN's kernels.
        outputs = partial._outputs.var_list
        return paddle.is_grad_enabled() and not all(value.stop_gradient for value in outputs)


def _names(nested: object) -> set[str]:
    flat = _sot.utils.flatten_extend(nested)
    return {each.name for each in flat if isinstance(each, _sot.statement_ir.Symbol)}


def _name(operation: object) -> str:
    if isinstance(operation, callables.PaddleLayerVariable):
        return type(operation.value).__name__
    return operation if isinstance(operation, str) else getattr(operation, "__name__", "")


def _sot_is_reporting() -> bool:
    """These reports are made by SOT's own wrapper of a graph."""
    flags = (
        _sot.utils.ENV_SOT_EXPORT,
        _sot.utils.ENV_SOT_COLLECT_INFO,
        _sot.utils.ENV_SOT_LOG_LEVEL,
    )
    return any(flag.get() for flag in flags)
