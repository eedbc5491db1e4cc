"""The record, in the bucket, of which project builds each relation of each warehouse."""

import json
from collections.abc import Collection
from dataclasses import astuple

from weirline.aws import s3
from weirline.dbt.engine.queries import Queries, kind_of
from weirline.dbt.engine.workspace import Parse, Workspace
from weirline.dbt.plan import owners
from weirline.dbt.plan.fingerprints import digest
from weirline.dbt.plan.owners import RELEASE, Owner
from weirline.dbt.plan.project import Project
from weirline.errors import BadInput


def claim(
    space: Workspace, project: Project, nodes: Collection[str], queries: Queries, parse: Parse
) -> None:
    """Record that this project builds these nodes' relations, or raise if another does."""
    # The working folder is the project that releases are made from.
    origin = RELEASE if space.job.writable else space.job.project or RELEASE
    wanted = owners.claims(project, nodes, origin)
    if not (wanted and space.bucket):
        return
    key = f"locks/owners/{digest(parse.remembered('address', queries.address))}.json"
    while True:
        body, etag = s3.get(space.bucket, key) or (b"{}", None)
        known = {name: Owner(*owner) for name, owner in json.loads(body).items()}
        for name in owners.contested(known, wanted):
            relation = project[wanted[name].node].relation
            if relation and kind_of(queries, relation):
                raise BadInput(owners.refusal(name, known[name], wanted[name]))
        now = owners.updated(known, wanted, project, origin)
        if now == known:
            return
        text = json.dumps({name: astuple(owner) for name, owner in now.items()})
        if s3.put_if(space.bucket, key, text.encode(), etag):
            return
