"""Copy a source as its DAG does, and read what that leaves."""

import gzip
import json
from collections import Counter

import boto3

from tests.copies.kinds import Json
from weirline.config import Config
from weirline.sources import loader
from weirline.sources.copies import run
from weirline.sources.landing import Landing
from weirline.sources.log import Log
from weirline.sources.personal import forgetting, old_versions

OWN = ("_row", "_altered", "_loaded_at", "_deleted_at")


class Site:
    def __init__(self, warehouse, source):
        self.warehouse, self.source, self.settings = warehouse, source, {}
        self.landing = Landing(warehouse.bucket)
        source.store(warehouse.deployment)

    @property
    def database(self):
        given = {"name": "shop", "sources": {"app": {"connection": "app"} | self.settings}}
        return Config.model_validate(given).databases_in("local")["app"]

    def run(self, **asked):
        return run.copy("app", self.database, self.warehouse.deployment, run.Asked(**asked))

    def copy(self, **asked):
        """It must be green. It returns the rows that were added, replaced and deleted, by table."""
        done = self.run(**asked)
        assert not done.problems, done.problems
        return {name.partition(".")[2]: tuple(rows.values()) for name, rows in done.changed.items()}

    def log(self, table):
        return Log(self.landing, f"raw_app.{table}")

    def opened(self, table):
        return loader.opened(self.log(table), self.warehouse.deployment.warehouse)

    def forget(self, table, **where):
        with self.opened(table) as load:
            return forget(load, where)

    def rows(self, table, columns="id, name"):
        return self.warehouse.admin(f"select {columns} from raw_app.{table} order by 1, 2")

    def types(self, table):
        query = """select attname::text, format_type(atttypid, atttypmod) from pg_attribute
            where attrelid = to_regclass(%s) and attnum > 0 and not attisdropped"""
        return dict(self.warehouse.admin(query, f"raw_app.{table}"))

    def contents(self, table, condition="true"):
        """Each row as a text, with the columns that it says were altered."""
        types = {name: type for name, type in self.types(table).items() if name not in OWN}
        listed = ", ".join(f'"{name}"' for name in types)
        query = f'select _altered, {listed} from raw_app."{table}" where {condition}'
        found = Counter()
        for altered, *row in self.warehouse.admin(query):
            cells = {
                name: Json(json.loads(value)) if type == "super" and value else value
                for (name, type), value in zip(types.items(), row, strict=True)
            }
            found[spelt(cells, json.loads(altered or "{}"))] += 1
        return found


def spelt(cells, altered):
    def one(value):
        if isinstance(value, Json):
            return json.dumps(value.value, sort_keys=True) + " as JSON"
        if hasattr(value, "as_integer_ratio") and not isinstance(value, float | bool):
            return value.as_integer_ratio()
        return value.isoformat() if hasattr(value, "isoformat") else value

    return repr((sorted((name, one(value)) for name, value in cells.items()), sorted(altered)))


def forget(load, where):
    """As the command and its DAG do."""
    done = forgetting.forget(load, where, lambda table: None)
    old_versions.delete(load.log.landing, load.log.table)
    return done


def holding(bucket, *planted, under=("",)):
    """The keys of which some version has one of these texts."""
    s3, found = boto3.client("s3"), set()
    pages = s3.get_paginator("list_object_versions")
    for page in (page for each in under for page in pages.paginate(Bucket=bucket, Prefix=each)):
        for each in page.get("Versions", []):
            place = {"Bucket": bucket, "Key": each["Key"], "VersionId": each["VersionId"]}
            body = s3.get_object(**place)["Body"].read()
            body = gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body
            found |= {each["Key"] for text in planted if text.encode() in body}
    return sorted(found)
