"""Has Inductor emit a C++ kernel of pyhook's, which so is built and cached with its own."""

from collections.abc import Iterable
from typing import Any


def launch(
    node: Any, wrapper: Any, source: str, parameters: list[str], numbers: Iterable[object]
) -> None:
    """Writes a call with the node's inputs, its output and then the numbers."""
    name = node.python_kernel_name
    if source not in wrapper.src_to_kernel:
        wrapper.src_to_kernel[source] = name
        definition = f"async_compile.cpp_pybinding({parameters}, r'''{source}''')"
        wrapper.define_kernel(name, definition, gpu=False)
    tensors = [each.codegen_reference() for each in (*node.inputs, node)]
    wrapper.writeline(f"{name}({', '.join([*tensors, *map(str, numbers)])})")
