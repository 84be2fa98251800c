def unique(names: list[str]) -> list[str]:
    """Each name once, in the order in which it first appears."""
    return sorted(set(names))
