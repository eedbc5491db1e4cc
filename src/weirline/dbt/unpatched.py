"""What the warm process calls for a job that has WEIRLINE_PATCHES=0."""

from functools import partial

from weirline.dbt import handler

prepare = partial(handler.prepare, patched=False)
warm_up = handler.warm_up
handle = handler.handle
