"""dbt projects drawn from a seed: small tables and views in layers, with tests."""

import json
import random
from pathlib import Path

NAME = "bench"
LAYERS = 5
ROWS = 20


def generate(seed: int, models: int, tests: int) -> dict[str, str]:
    """The project's files. Tests are dealt to the models in turn."""
    draw = random.Random(seed)
    names = [f"m{number:04}" for number in range(models)]
    width = -(-models // LAYERS) or 1
    files = {"dbt_project.yml": f"name: {NAME}\nprofile: {NAME}\n"}
    described: dict[str, list[object]] = {}
    for number, name in enumerate(names):
        layer = number // width
        above = names[max(layer - 1, 0) * width : layer * width]
        parents = draw.sample(above, min(len(above), draw.randint(1, 2)))
        # A view holds up no other model, since dbt-redshift drops a table's views with it.
        kind = "view" if layer == LAYERS - 1 else "table"
        sql = joined(parents, draw) if parents else _literal(draw)
        files[f"models/layer{layer}/{name}.sql"] = f"{{{{ config(materialized='{kind}') }}}}\n{sql}"
        checks = ["unique", "not_null"][: len(range(number, tests, models))]
        column = {"name": "id", "data_tests": checks}
        described.setdefault(f"models/layer{layer}/schema.yml", []).append(
            {"name": name, "columns": [column]}
        )
    return files | {path: json.dumps({"models": found}) for path, found in described.items()}


def _literal(draw: random.Random) -> str:
    rows = (f"select {id} as id, {draw.randrange(1000)} as amount" for id in range(ROWS))
    return "\nunion all ".join(rows)


def joined(parents: list[str], draw: random.Random) -> str:
    total = " + ".join([*(f"{parent}.amount" for parent in parents), str(draw.randrange(1000))])
    first, *others = (f"{{{{ ref('{parent}') }}}} as {parent}" for parent in parents)
    joins = "".join(f"\njoin {other} using (id)" for other in others)
    return f"select id, {total} as amount\nfrom {first}{joins}"


def write(folder: Path, files: dict[str, str]) -> Path:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder
