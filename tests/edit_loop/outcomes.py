"""What one command gives: by `weirline dbt` when warm, and by a stock dbt that parses whole."""

import json
import shutil
from dataclasses import dataclass

from tests.edit_loop.drafts import BEING_PARSED
from weirline.dbt import flags
from weirline.dbt.by_hand import by_hand
from weirline.errors import WeirlineError
from weirline.releases import layout

OWN_SCHEMA = "ann"
SECTIONS = ("nodes", "disabled", "parent_map", "child_map", "group_map")
# These name a moment, or the folder in which dbt worked.
OF_ONE_CALL = ("created_at", "root_path", "build_path", "compiled_path")


@dataclass(frozen=True)
class Asked:
    words: list[str]
    env: dict[str, str]
    schema: str | None = None


def by_weirline(database, folder, asked, warm_folder):
    """The outcome, and whether the project was parsed whole."""
    lines, error = [], None
    shutil.rmtree(folder / "target", ignore_errors=True)
    try:
        by_hand(asked.words, folder, asked.env, lines.append, asked.schema, None, warm_folder)
    except WeirlineError as failure:
        error = str(failure)
    outcome = _outcome(database, folder / "target", lines, error is None)
    outcome["loud"] = "--quiet" in asked.words and any("WARNING" in line for line in lines)
    return outcome, any(BEING_PARSED in line for line in lines)


def by_stock(stock, folder, asked, live):
    """`--schema` is a profile with that schema, and deferring to the project that is `live`."""
    if not asked.schema:
        return _invoke(stock, folder, asked.words, asked.env, "dbt")
    live_env = json.loads((live / layout.VARIABLES).read_text())
    _invoke(stock, live, ["parse", *flags.only(asked.words, "--vars")], live_env, "dbt")
    state = shutil.copytree(stock.scratch / "target", stock.scratch / "state", dirs_exist_ok=True)
    words = [*asked.words, "--defer", "--state", str(state)]
    return _invoke(stock, folder, words, asked.env, asked.schema)


def _invoke(stock, folder, words, env, schema):
    shutil.rmtree(target := stock.scratch / "target", ignore_errors=True)
    target.mkdir()
    profile = (stock.scratch / "profiles.yml").read_text()
    (target / "profiles.yml").write_text(profile.replace('"dbt"', f'"{schema}"'))
    argv = [*words, "--no-partial-parse", "--log-level=none", "--log-level-file=info"]
    argv += [f"--{option}={target}" for option in ("profiles-dir", "target-path", "log-path")]
    request = {"folder": str(folder), "env": env, "argv": [*argv, "--log-format-file=json"]}
    print(json.dumps(request), file=stock.process.stdin, flush=True)
    ok = json.loads(stock.process.stdout.readline())["ok"]
    events = (target / "dbt.log").read_text().split("\n")[:-1]
    return _outcome(stock.database, target, [json.loads(e)["info"]["msg"] for e in events], ok)


def _outcome(database, target, lines, ok):
    def read(name):
        text = (target / name).read_text() if (target / name).exists() else "{}"
        return json.loads(text.replace(database.deployment.warehouse.database, "database"))

    manifest, results = read("manifest.json"), read("run_results.json").get("results", ())
    found = {"ok": ok, "loud": False, "shown": sorted(line for line in lines if '"show":' in line)}
    found["statuses"] = {result["unique_id"]: result["status"] for result in results}
    for section in SECTIONS:
        found |= {f"{section} {id}": each for id, each in manifest.get(section, {}).items()}
    for id, versions in manifest.get("disabled", {}).items():
        found[f"disabled {id}"] = [_lasting(node) for node in versions]
    for id, node in manifest.get("nodes", {}).items():
        # Building adds those of dbt's macros that it calls, and the overlay calls them otherwise.
        called = node["depends_on"]["macros"]
        called[:] = [macro for macro in called if not macro.startswith("macro.dbt.")]
        found[f"nodes {id}"] = _lasting(node)
    return found | _tables(database)


def _lasting(node):
    """In Python 1 equals true, so what a team may write freely is compared as text."""
    kept = {name: node[name] for name in node.keys() - OF_ONE_CALL}
    return kept | {"meta": json.dumps(node["config"]["meta"])}


def _tables(database):
    names = database.admin(
        "select schemaname || '.' || tablename from pg_tables "
        f"where schemaname ~ '^(dbt|{OWN_SCHEMA})'"
    )
    rows = "select '{0}', array_agg(t::text order by t::text) from {0} as t".format
    return dict(database.admin(" union all ".join(rows(n) for (n,) in names))) if names else {}


def differences(got, right):
    for name in sorted(got.keys() | right.keys()):
        ours, theirs = got.get(name), right.get(name)
        if isinstance(ours, dict) and isinstance(theirs, dict):
            yield from (f"{name}: {each}" for each in differences(ours, theirs))
        elif ours != theirs:
            yield f"{name} is {ours!r:.200}, and should be {theirs!r:.200}"
