"""The record, in the bucket, of which project builds each relation."""

import json
from collections.abc import Collection

from weirline.aws import s3
from weirline.dbt.engine.queries import Queries
from weirline.dbt.job import Job
from weirline.dbt.plan import owners
from weirline.dbt.plan.owners import RELEASE, Owner
from weirline.dbt.plan.project import Project, Relation
from weirline.errors import BadInput
from weirline.warehouse.sql import literal

KEY = "locks/owners.json"


def claim(
    bucket: str, job: Job, project: Project, nodes: Collection[str], queries: Queries
) -> None:
    """Record that this project builds these nodes' relations, or raise if another does."""
    # The working folder is the project that releases are made from.
    origin = RELEASE if job.writable else job.project or RELEASE
    wanted = owners.claims(project, nodes, origin)
    while wanted:
        body, etag = s3.get(bucket, KEY) or (b"{}", None)
        known = {name: Owner(*owner) for name, owner in json.loads(body).items()}
        for name in owners.contested(known, wanted):
            relation = project[wanted[name].node].relation
            if relation and exists(queries, relation):
                raise BadInput(owners.refusal(name, known[name], wanted[name]))
        now = owners.updated(known, wanted, project, origin)
        text = json.dumps({name: [owner.node, owner.origin] for name, owner in now.items()})
        if now == known or s3.put_if(bucket, KEY, text.encode(), etag):
            return


def exists(queries: Queries, relation: Relation) -> bool:
    listed = "select 1 from pg_class join pg_namespace as n on n.oid = relnamespace"
    return bool(
        queries.rows(f"{listed} where lower(nspname || '.' || relname) = {literal(relation.table)}")
    )
