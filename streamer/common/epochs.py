"""The unit of a count since 1970, for files and raw events alike."""


def epoch_unit(number: float) -> int:
    """Nanoseconds in a unit of this Unix time. From 1973 to 5138, its size tells the unit."""
    size = abs(number)
    return 10**9 if size < 10**11 else 10**6 if size < 10**14 else 10**3 if size < 10**17 else 1
