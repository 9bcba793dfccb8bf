"""The SSA form: operations, blocks, frame states, and what checks and prints them."""
