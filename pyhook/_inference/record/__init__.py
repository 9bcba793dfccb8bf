"""Guards from one run of a call, followed instruction by instruction."""
