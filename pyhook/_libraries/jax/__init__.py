from pyhook.guards._libraries import Library

LIBRARY = Library(
    name="jax", distribution="jax", value_classes=("Array", "core.Tracer"), dtype_classes=("KeyTy",)
)
