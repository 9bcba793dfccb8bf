from pyhook.guards._libraries import Library

LIBRARY = Library("jax", "jax", value_classes=("Array", "core.Tracer"), has_settings=True)
