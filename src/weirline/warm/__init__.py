"""A process that has done its slow imports once, and forks for each request.

It serves any module that has two functions:

- `prepare()` runs once, with none of any task's variables, and must start no thread;
- `handle(request: str) -> int` runs in a new fork, with the caller's variables and folder. What
  it prints goes to the caller. It gets KeyboardInterrupt if the caller stops or dies.

A third, `warm_up()`, is optional: more preparing, which pays only if there are many requests. It
runs once a request has ended, so that the one that started the process does not wait for it.

`calls` makes function calls of such requests, and `messages` is how any process reports back.
"""
