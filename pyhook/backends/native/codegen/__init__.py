"""From the SSA form to machine code."""
