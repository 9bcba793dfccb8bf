"""The JAX back end: records a call, traces it to a jaxpr, and has XLA compile that."""

from pyhook.backends.jax._compiler import JaxCompiler

make_compiler = JaxCompiler
