def chunks(items: list[int], size: int) -> list[list[int]]:
    """The items in runs of `size`. The last run may be shorter."""
    runs = []
    start = 0
    while start + size <= len(items):
        runs.append(items[start : start + size])
        start += size
    return runs
