import pytest
from median import median


def test_odd_count() -> None:
    assert median([3, 1, 2]) == 2


@pytest.mark.parametrize("last", [4, 40])
def test_even_count(last: float) -> None:
    assert median([last, 1, 3, 2]) == 2.5


def test_no_values() -> None:
    with pytest.raises(ValueError):
        median([])
