"""Values as text, without running any of the program's code."""


def show(value: object) -> str:
    if type(value) in (int, float, bool, str, bytes, complex, type(None)):
        return repr(value)
    return value.__name__ if type(value) is type else f"<{type(value).__name__}>"
