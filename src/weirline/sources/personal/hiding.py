"""`exclude` and `hash` of a function or a prefix. A copy reads its source otherwise instead."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from weirline.deployment import Warehouse
from weirline.sources import loader
from weirline.sources.log import Log
from weirline.sources.personal import cleaning
from weirline.sources.personal.privacy import Privacy


@dataclass(frozen=True)
class Hiding:
    exclude: Collection[str] = ()
    hash: Collection[str] = ()
    on_cleaned: Callable[[str], object] = lambda table: None

    def begin(self, log: Log, owner: str, warehouse: Warehouse, replace: bool = False) -> Privacy:
        """Have the table hide these, in all that it has stored too."""
        privacy = cleaning.adopt(log, owner, self.exclude, self.hash, replace)
        if cleaning.TABLE in privacy.owed:
            with loader.opened(log, warehouse) as load:
                load.hide_columns(privacy)
        cleaning.finish(log, privacy, self.on_cleaned)
        return privacy
