"""Small pieces of wording that the log, `explain` and the reports share."""

import os

LONGEST_REASON = 2000

Where = tuple[str, int]  # a file and a line


def one_line(text: str, longest: int = LONGEST_REASON) -> str:
    """Shortens the text and escapes control characters, so it is safe in a log or a terminal."""
    if len(text) > longest:
        text = f"{text[:longest]}..."
    if text.isprintable():
        return text
    text = " ".join(part.strip() for part in text.split("\n") if part.strip())
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def place(where: Where) -> str:
    return f"{one_line(os.path.basename(where[0]), 200)}:{where[1]}"


def title(function: str, file: str, line: int) -> str:
    return f"{one_line(function, 200)} ({place((file, line))})"


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6), ("ns", 1e-9)):
        if abs(count := seconds / size) >= 0.9995:
            return f"{count:,.0f} {unit}" if abs(count) >= 99.95 else f"{count:.3g} {unit}"
    return "0 s"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
