def demo() -> None:
    pass


def simulate() -> None:
    pass
