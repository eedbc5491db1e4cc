"""Responses that people have saved as files."""

from collections.abc import Sequence
from pathlib import Path

from weirline.errors import BadInput
from weirline.quotes import response
from weirline.quotes.collect import name_skipped
from weirline.quotes.lanes import SAVED
from weirline.quotes.parse import parse
from weirline.quotes.response import BadResponse
from weirline.sources.landing import Landing, dated, digest


def check(paths: Sequence[Path]) -> dict[str, Path]:
    """Each file by its key in the landing. If one cannot be loaded, none is."""
    keys = {}
    for path in paths:
        try:
            body = _read(path)
            parsed = parse(response.read(body))
            name_skipped(parsed)
            if not parsed.quotes:
                raise BadResponse("it has no quote with an id, a price and a time")
        except (BadResponse, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise BadInput(
                f"{path} cannot be loaded: {cause}. Nothing was landed. "
                "A file that is not CoinMarketCap's needs --table."
            ) from None
        newest = max(quote.last_updated for quote in parsed.quotes)
        keys[f"{dated(SAVED, newest)}-{digest(body)}.json"] = path
    return keys


def land(landing: Landing, files: dict[str, Path]) -> None:
    for key, path in files.items():
        landing.land(key, _read(path))


def _read(path: Path) -> bytes:
    if path.exists() and not path.is_file():  # it is read twice, which a pipe cannot be
        raise BadResponse("it is not a regular file")
    with path.open("rb") as file:
        return file.read(response.MAX_BYTES + 1)
