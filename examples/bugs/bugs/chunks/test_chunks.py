from chunks import chunks


def test_whole_runs() -> None:
    assert chunks([1, 2, 3, 4], 2) == [[1, 2], [3, 4]]


def test_short_last_run() -> None:
    assert chunks([1, 2, 3], 2) == [[1, 2], [3]]
