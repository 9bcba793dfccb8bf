"""Guards on the settings of Paddle that change what a graph computes."""

import paddle
from paddle.base import framework
from paddle.base.layer_helper_base import LayerHelperBase

from pyhook import guards as g
from pyhook.backends.paddle._paths import Paths
from pyhook.compiler import CallExpr, ObjectExpr


def require_modes(paths: Paths) -> None:
    """Gradients, static mode, mixed precision, and the default dtype and device."""
    core, tracer = paddle.framework.core, _tracer_expr()
    framework._current_expected_place_()  # This fills in the default.
    modes: dict[str, g.ExprNodeBase] = {
        "paddle.is_grad_enabled()": CallExpr(core._has_grad),
        "paddle.get_default_dtype()": _attribute(LayerHelperBase, "_LayerHelperBase__dtype"),
        "Paddle's default device": _attribute(framework, "_global_expected_place_"),
        # Static mode has no tracer, so this covers it too.
        "Paddle's mixed-precision dtype": g.AttributeExprNode(tracer, "_amp_dtype"),
    }
    if framework._dygraph_tracer()._amp_dtype != "float32":
        modes |= {
            "Paddle's mixed-precision level": g.AttributeExprNode(tracer, "_amp_level"),
            "Paddle's mixed-precision promotion": g.AttributeExprNode(tracer, "_use_promote"),
            "Paddle's mixed-precision lists": CallExpr(core._get_amp_op_list),
        }
    for label, expr in modes.items():
        expr.label = label
        paths.nodes.append(g.GuardNode(g.ValueMatchGuard(expr.eval(paths.frame)), [expr]))


def static_mode_guard() -> g.GuardNodeBase:
    return g.GuardNode(g.IdMatchGuard(None), [_tracer_expr()])


def _tracer_expr() -> g.ExprNodeBase:
    return _attribute(framework.global_var, "_dygraph_tracer_")


def _attribute(owner: object, name: str) -> g.ExprNodeBase:
    return g.AttributeExprNode(ObjectExpr(owner, "paddle"), name)
