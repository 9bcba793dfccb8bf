"""What every tracing back end needs, whatever its tensor library.

- `source`: the generated Python function that a hit runs
- `places`: reading, and standing in for, a value that a recording found
- `history`: which sizes, numbers and identities vary between compiles
- `floats`: a float that stays a run-time input through a trace
- `outputs`: rebuilding a traced result around fresh tensors
- `refusals`: when to try a call again, and when to give up on it
- `watch`: which side effects a trace had
"""
