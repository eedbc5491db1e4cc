"""Small projects for the plan, which needs no dbt."""

from weirline.dbt.plan.project import Project, Relation, Resource


def node(id, *parents, **settings):
    """A bare name is a model's, and a table unless `settings` say otherwise."""
    id = full(id)
    kind, package, name = id.split(".", 2)
    usual = {"materialized": "table" if kind == "model" else kind, "definition": id}
    usual |= {"fqn": (package, name), "relation": Relation("d", "s", name)}
    return Resource(id, tuple(map(full, parents)), **usual | settings)


def appending(id, *parents, **settings):
    return node(id, *parents, materialized="incremental", **settings)


def hook(kind, number=0, **settings):
    return node(f"operation.p.p-on-run-{kind}-{number}", relation=None, **settings)


def project(*nodes, **settings):
    return Project("p", {each.id: each for each in nodes}, **settings)


def full(id):
    return id if "." in id else f"model.p.{id}"


def ids(names):
    return set(map(full, names.split()))
