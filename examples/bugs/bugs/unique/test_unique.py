from unique import unique


def test_drops_repeats() -> None:
    assert unique(["fig", "fig"]) == ["fig"]


def test_keeps_the_order() -> None:
    assert unique(["pear", "fig", "pear"]) == ["pear", "fig"]
