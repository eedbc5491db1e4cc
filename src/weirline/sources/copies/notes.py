"""What a database source remembers beside its tables' logs, in `sources/NAME.json`."""

from datetime import datetime
from typing import Self

from pydantic import BaseModel

from weirline.sources.landing import Landing


class Notes(BaseModel):
    # Each copy's name, without its schema, by the source's SCHEMA.NAME. It never changes.
    names: dict[str, str] = {}
    gone: set[str] = set()  # the tables whose going a person has accepted
    checked: datetime = datetime.min  # when every copy was last proved to be as it was left

    @classmethod
    def of(cls, landing: Landing, source: str) -> Self:
        saved = landing.read(_key(source))
        return cls.model_validate_json(saved) if saved else cls()

    def save(self, landing: Landing, source: str) -> None:
        landing.write(_key(source), self.model_dump_json().encode())


def _key(source: str) -> str:
    return f"sources/{source}.json"
