"""The programs that examples/demo.py runs. None of them knows of pyhook."""
