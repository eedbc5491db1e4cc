"""A sample can stand in for a table of another database."""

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
