"""A sample, or a table of the same schema and name, stands in for one of another database."""

import pytest

from weirline.config import sources
from weirline.errors import BadInput


def test_only_a_sample_names_a_database_and_dbt_then_reads_it_there(site):
    with pytest.raises(BadInput, match="cannot be loaded"):
        sources.table_name("lake.crm.people")
    table = sources.table_name("Lake.crm.people", any_database=True)
    site.load("id\n1\n", table=table)
    site.load("id,name\n2,Zoë\n", table=table, replace=True)
    assert site.query('select * from "lake"."crm"."people"') == [(2, "Zoë")]


def test_a_table_of_the_same_name_is_read_until_the_other_database_has_its_own(site):
    site.load("id\n1\n", table="crm.people")
    site.query("create view late as select id from lake.crm.people with no schema binding")
    joined = (
        'select a.id from late join "lake"."crm"."people" as a using (id), lake.crm.people as b'
    )
    assert site.query(joined) == [(1,)]
    for write in ("delete from lake.crm.people", "insert into lake.crm.people values (2)"):
        with pytest.raises(Exception, match="load another database"):
            site.query(write)
    site.load("id\n5\n", table="lake.crm.people")
    assert site.query("select id from lake.crm.people") == [(5,)]
