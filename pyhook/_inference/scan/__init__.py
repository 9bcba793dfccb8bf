"""Guards from a scan of the bytecode, which runs none of the program's code."""
