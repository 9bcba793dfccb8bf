"""Guards, the expressions that they check, and the tree over them."""

from pyhook.guards._base import GuardBase
from pyhook.guards._combining import DummyGuard, GuardGroup, LambdaGuard, merge_guard
from pyhook.guards._distributed import TensorDistMetaMatchGuardNode
from pyhook.guards._expressions import (
    AttributeExprNode,
    BinaryExprNode,
    ConstantExprNode,
    ExprNodeBase,
    ExternVarExprNode,
    GlobalVarExprNode,
    ItemExprNode,
    LocalVarExprNode,
    UnaryExprNode,
)
from pyhook.guards._nodes import DummyGuardNode, ExprGuardNode, GuardNode, GuardNodeBase
from pyhook.guards._objects import (
    AttributeMatchGuard,
    IdMatchGuard,
    InstanceCheckGuard,
    LayerMatchGuard,
    LengthMatchGuard,
    TypeMatchGuard,
    ValueMatchGuard,
    WeakRefMatchGuard,
)
from pyhook.guards._tensors import (
    DtypeMatchGuard,
    IsNotDenseTensorHoldAllocationMatchGuard,
    NumPyArrayShapeMatchGuard,
    NumPyArrayValueMatchGuard,
    NumPyDtypeMatchGuard,
    ShapeMatchGuard,
    TensorMatchGuard,
)
from pyhook.guards._tree import GuardTree

__all__ = [
    "AttributeExprNode",
    "AttributeMatchGuard",
    "BinaryExprNode",
    "ConstantExprNode",
    "DtypeMatchGuard",
    "DummyGuard",
    "DummyGuardNode",
    "ExprGuardNode",
    "ExprNodeBase",
    "ExternVarExprNode",
    "GlobalVarExprNode",
    "GuardBase",
    "GuardGroup",
    "GuardNode",
    "GuardNodeBase",
    "GuardTree",
    "IdMatchGuard",
    "InstanceCheckGuard",
    "IsNotDenseTensorHoldAllocationMatchGuard",
    "ItemExprNode",
    "LambdaGuard",
    "LayerMatchGuard",
    "LengthMatchGuard",
    "LocalVarExprNode",
    "NumPyArrayShapeMatchGuard",
    "NumPyArrayValueMatchGuard",
    "NumPyDtypeMatchGuard",
    "ShapeMatchGuard",
    "TensorDistMetaMatchGuardNode",
    "TensorMatchGuard",
    "TypeMatchGuard",
    "UnaryExprNode",
    "ValueMatchGuard",
    "WeakRefMatchGuard",
    "merge_guard",
]
