"""Have Airflow mask the secrets in a task's arguments.

By itself, Airflow masks text that it knows, as it stands, and in a rendered dictionary the text
beneath a sensitive name. It misses numbers, YAML and JSON within text, and escaped spellings.

An Airflow that is not tested cannot be asked which secrets it knows. Any value may then be one, so
`redact` hides every value that was given to `distrust`.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from airflow.sdk import conf
from airflow.sdk.log import mask_secret

from weirline.airflow import internals
from weirline.dbt import secrets
from weirline.dbt.job import SECRET

# Between them, these match every name that the tested Airflow takes for a secret's.
SENSITIVE = (
    r"(access|api|private|service)_key|apikey|auth_header|authorization|bearer|connection_string"
    r"|dsn|keyfile_dict|pass(phrase|wd|word)|prox(y|ies)|secret|service_account|token|webhook_url"
)


@dataclass(frozen=True)
class Concealed:
    """A secret that Airflow would show among a task's rendered templates."""

    value: object = field(repr=False)

    def serialize(self) -> str:
        """Airflow stores this in the value's place."""
        return "***"


class _PublicMasker:
    """Takes the place of `internals.Masker`, with only Airflow's settings to go by."""

    deepest = 0

    def __init__(self) -> None:
        self.distrusted = secrets.Secrets()

    def is_sensitive(self, name: str) -> bool:
        plain = re.sub(r"\W+", "_", name.lower())
        theirs = conf.get("core", "sensitive_var_conn_names", fallback="").lower().split(",")
        named = any(word in plain for word in map(str.strip, theirs) if word)
        return named or bool(re.search(SENSITIVE, plain))

    def can_mask(self, text: str) -> bool:
        return len(text.strip()) >= conf.getint("logging", "min_length_masked_secret", fallback=5)

    def known_in(self, text: str) -> set[str]:
        return set()

    def try_longest_first(self) -> None:
        """Airflow's order cannot be changed, but `redact` has its own."""

    def redact(self, value: Any) -> Any:
        """The keys of a dictionary stay, since they say what its values are."""
        if isinstance(value, dict):
            return {
                key: secrets.MASK if self.is_sensitive(str(key)) else self.redact(item)
                for key, item in value.items()
            }
        return self.distrusted.scrub_all(value)


_PUBLIC = _PublicMasker()


def _masker() -> internals.Masker | _PublicMasker:
    return internals.Masker() if internals.is_tested() else _PUBLIC


def redact(value: Any) -> Any:
    """Text, or what JSON can hold, without the secrets that are known in this process."""
    return _masker().redact(value)


def distrust(values: object) -> None:
    """On an Airflow that is not tested, have `redact` hide all text and numbers in `values`."""
    if not internals.is_tested():
        for text, _ in secrets.texts([{"all": revealed(values)}], lambda name: True):
            if _PUBLIC.can_mask(text):
                _PUBLIC.distrusted.add(text)


def mask(arguments: object) -> set[str]:
    """Mask what lies beneath a sensitive name, and return every secret that the arguments hold."""
    masker = _masker()
    texts = set(secrets.texts(revealed(arguments), masker.is_sensitive))
    whole = "\0".join(text for text, _ in texts)
    known = masker.known_in(whole)  # whatever name they have here
    named = {text for text, beneath in texts if beneath}
    found = set(filter(masker.can_mask, known | named | set(map(str.strip, named))))
    written = {each for secret in found for each in secrets.spellings(secret) if each in whole}
    # Airflow compiles all of its patterns again for each new one, so it gets only those in use.
    new = [text for text in written - known if text in found or not _is_part(text, found)]
    if new:
        mask_secret([*new])
        masker.try_longest_first()
    distrust(found)
    return found


def as_variables(found: set[str]) -> dict[str, str]:
    """The secrets as variables, from which dbt and the job's history know what to hide."""
    # A variable cannot hold NUL, or half of a character. dbt hides them in the order given.
    parts = {part for secret in found for part in re.split("[\0\ud800-\udfff]", secret)}
    ordered = sorted(filter(_masker().can_mask, parts), key=lambda part: (-len(part), part))
    return {f"{SECRET}_WEIRLINE_{number}": part for number, part in enumerate(ordered)}


def concealed(value: Any, found: set[str], depth: int = 0) -> Any:
    """A rendered argument, with `Concealed` around each secret that Airflow would not look at."""
    if isinstance(value, dict):
        return {name: concealed(item, found, depth + 1) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(concealed(item, found, depth + 1) for item in value)
    too_deep = isinstance(value, str) and depth > _masker().deepest
    if too_deep and any(secret in value for secret in found):
        return Concealed(value)
    return Concealed(value) if type(value) in (int, float) and str(value) in found else value


def concealing(argument: Any) -> Any:
    """An argument may be a function, whose result Airflow stores without `render_template`."""
    if internals.is_tested() or not callable(argument):
        return argument
    return lambda **given: Concealed(argument(**given))


def revealed(value: Any) -> Any:
    """An argument as it was before `concealed`."""
    if isinstance(value, Mapping):
        return {name: revealed(item) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(revealed, value))
    return revealed(value.value) if isinstance(value, Concealed) else value


def _is_part(text: str, found: set[str]) -> bool:
    return any(text in secret for secret in found)
