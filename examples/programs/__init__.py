"""The programs that the demo and the benchmarks run. Only `contest` knows of pyhook."""
