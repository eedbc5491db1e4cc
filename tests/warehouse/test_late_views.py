"""The definitions of the views that the catalog binds to none of their tables."""

from weirline.warehouse import late_views


def test_only_late_and_materialized_views_are_read_so_no_lock_is_waited_for(warehouse):
    for statement in (
        "create table dbt.t (n int)",
        "create view dbt.bound as select n from dbt.t",
        "create view dbt.late as select n from dbt.t with no schema binding",
        "create view public.elsewhere as select n from dbt.t with no schema binding",
        # This is how Redshift's catalog has a materialized view.
        "create table dbt.mv_tbl__kept__0 (n int)",
        "create view dbt.kept as select n from dbt.mv_tbl__kept__0",
        "set statement_timeout to 3000",
    ):
        warehouse.query(statement)
    with warehouse.instance.postgres.connect(warehouse.deployment.warehouse.database) as other:
        other.execute("begin; lock table dbt.t, dbt.bound, dbt.late")
        found = late_views.definitions(warehouse.query, ["dbt"])
        naming = late_views.naming(warehouse.query, "dbt.t", "n")
    assert found.keys() == {("dbt", "late"), ("dbt", "kept")}
    assert "from dbt.t" in found["dbt", "late"]
    assert naming == {("dbt", "late"), ("public", "elsewhere")}
