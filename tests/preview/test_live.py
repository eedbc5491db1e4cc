"""The live tables, beside the scratch schemas of other previews."""

from weirline.preview import schemas
from weirline.preview.live import Live


def test_the_views_of_another_preview_are_not_live(module_warehouse):
    db, other = module_warehouse, schemas.new_prefix(60) + "new_dbt"
    db.query("create view dbt.kept as select 1 as n with no schema binding")
    db.query(f"create schema {other}")
    db.query(f"create view {other}.going as select 2 as n with no schema binding")

    views = Live(db.query, schemas.Scratch(db.query, "unused"), "unused").unbound_views
    assert list(views) == [("dbt", "kept")]
    assert "select 1 as n" in views["dbt", "kept"]
