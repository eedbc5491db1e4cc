"""What the monitors are told of the quotes that a load was offered."""

from collections.abc import Sequence

from weirline.config import Quotes
from weirline.history.change import Arrived
from weirline.quotes.quote_table import COLUMNS, Quote
from weirline.sources.landing import digest
from weirline.sources.types import Type

_TYPES = {name: Type(COLUMNS[name]).kind for name in Quote._fields}


def definition(settings: Quotes) -> str:
    """A digest of the settings that decide how many quotes a live load brings."""
    coins = sorted(settings.coins)
    return digest((coins, settings.currency, settings.schedule, settings.load_every))


def of(quotes: Sequence[Quote]) -> Arrived:
    empty = {}
    for name, values in zip(_TYPES, zip(*quotes, strict=True), strict=False):
        if count := values.count(None) + (values.count("") if _TYPES[name] == "text" else 0):
            empty[name] = count
    return Arrived(len(quotes), _TYPES, empty)
