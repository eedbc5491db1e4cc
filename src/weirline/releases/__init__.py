"""Building, checking, publishing and pinning releases."""


def __getattr__(name: str) -> object:
    # The first name that the stacks/ of a 0.1.0 project fails on, before any check could run.
    if name == "image":
        raise SystemExit("Error: This project is of weirline 0.1.0. Run `weirline upgrade`.")
    raise AttributeError(name)
