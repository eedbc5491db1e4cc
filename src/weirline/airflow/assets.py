"""The Airflow assets that loads, and dbt's models, seeds and snapshots, update."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from airflow.sdk import Asset, AssetAlias

from weirline.airflow import internals

if TYPE_CHECKING:
    from airflow.sdk import Context

    from weirline.dbt.builds import Build, Builds

# Which nodes a task builds is known only when it runs, so tasks emit through an alias.
BUILT = AssetAlias("dbt")
LOADED = AssetAlias("sources")
CLOCKS_DIFFER = timedelta(minutes=5)  # at most, between dbt's machine and Airflow's web server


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


def announce(context: "Context", builds: "Builds") -> None:
    """Airflow emits these events if the task succeeds, and otherwise drops them."""
    for id, build in builds.items():
        built = _built(build).isoformat(timespec="milliseconds")
        extra: dict[str, Any] = {
            "relation": build["relation"],
            "rows": build["rows"],
            "built": built,
        }
        context["outlet_events"][BUILT].add(node_asset(id, build["package"]), extra)


def unannounced(builds: "Builds", or_later: bool = False) -> "Builds":
    """Of builds that another task or try has made, those for which Airflow has no event.

    No note of a task's can say so, since it may fail or be marked after writing one. An Airflow
    that is not tested cannot be asked, and there a second event is better than none. With
    `or_later`, the event of a later build counts too.
    """

    def has_event(id: str, build: "Build") -> bool:
        built = _built(build)
        extras = internals.asset_event_extras(
            node_asset(id, build["package"]), built - CLOCKS_DIFFER
        )
        own = built.isoformat(timespec="milliseconds")
        times = (str(extra.get("built", "")) for extra in extras)
        return any(at == own or (or_later and at > own) for at in times)

    if not internals.is_tested():
        return builds
    return {id: build for id, build in builds.items() if not has_event(id, build)}


def _built(build: "Build") -> datetime:
    return datetime.fromtimestamp(build["at"], UTC)
