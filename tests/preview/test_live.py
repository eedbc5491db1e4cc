"""The live tables, beside the scratch schemas of other previews."""

from weirline.preview import schemas
from weirline.preview.live import Live


def test_the_views_of_another_preview_are_never_opened(module_warehouse):
    db, other = module_warehouse, schemas.new_prefix(60) + "new_dbt"
    db.query("create view dbt.kept as select 1 as n")
    db.query(f"create schema {other}")
    db.query(f"create view {other}.going as select 2 as n")

    def query(sql):
        with db.instance.postgres.connect(db.deployment.warehouse.database) as connection:
            connection.execute("set lock_timeout = 500")
            return connection.execute(sql).fetchall()

    # Until it commits, this drop holds the lock that reading the view's definition would wait for.
    db.query("begin")
    db.query(f"drop view {other}.going")
    try:
        views = Live(query, schemas.Scratch(query, "unused"), "unused").views
    finally:
        db.query("commit")
    assert (other, "going") not in views
    assert "1 AS n" in views["dbt", "kept"]
