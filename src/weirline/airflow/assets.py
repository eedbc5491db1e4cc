"""The Airflow assets that loads, and dbt's models, seeds and snapshots, update."""

from urllib.parse import quote

from airflow.sdk import Asset, AssetAlias

# Which nodes a task builds is known only when it runs, so tasks emit through an alias.
BUILT = AssetAlias("dbt")
LOADED = AssetAlias("sources")


def model_asset(name: str, package: str | None = None) -> Asset:
    """The asset of a model, seed or snapshot. A version of a model is `name.v2`.

    Without `package` it is the project's own.
    """
    parts = (package, name) if package else (name,)
    # Given a URI with a scheme, Airflow imports every provider to see if one of them owns it.
    return Asset("/".join(["dbt", *(quote(part, safe="") for part in parts)]))


def node_asset(unique_id: str, package: str | None) -> Asset:
    return model_asset(unique_id.split(".", 2)[2], package)


def source_asset(name: str) -> Asset:
    """The asset of a `[sources.NAME]`, or of a loaded table, with or without its schema."""
    return Asset(f"sources/{quote(name.lower(), safe='')}")
