"""A preview says which changed column explains each one downstream."""

import pytest

from weirline.lineage.models import ASKS_THE_WAREHOUSE
from weirline.preview import render

SALE = "select id, cents * {} as amount, tax + {} as tax from {{{{ ref('raw_sale') }}}}"
SHOP = {
    "seeds/raw_sale.csv": "id,cents,tax\n1,100,1\n2,250,2\n",
    "models/sale.sql": SALE.format(1, 0),
    "models/passed.sql": "{{ config(materialized='ephemeral') }} select * from {{ ref('sale') }}",
    "models/bill.sql": "select id, amount + id as net, tax as vat from {{ ref('passed') }}",
    "models/large.sql": "select id from {{ ref('bill') }} where net > 150",
    "models/hooked.sql": """{{ config(post_hook='update {{ this }} set id = id + 1') }}
        select amount as id from {{ ref('sale') }}""",
    "models/share.sql": """{% set most = "select max(tax) from " ~ ref('sale') %}
        select id, amount * {{ run_query(most).rows[0][0] if execute }} as part
        from {{ ref('sale') }}""",
    "models/shop.yml": """models:
        - {name: sale, columns: [{name: id, data_tests: [unique]}]}
        - {name: share, columns: [{name: id, data_tests: [unique]}]}
        - {name: bill, columns: [{name: id, data_tests: [unique]}]}""",
}


@pytest.mark.slow
def test_each_change_downstream_has_its_own_cause(project, warehouse, preview):
    project.write(SHOP)
    project.run().check()
    found = preview({"models/sale.sql": SALE.format(2, 1)})

    assert {line.strip() for line in render.terminal(found) if "Cause" in line} == {
        "Cause for its rows: what lineage does not follow (a hook may write its table)",
        "Cause for net: sale.amount",
        "Cause for part: sale.amount, and perhaps what lineage does not follow "
        f"({ASKS_THE_WAREHOUSE})",
        "Cause for vat: sale.tax",
        "Cause for its rows: sale.amount (filters)",
    }
    assert "Cause for <code>vat</code>: <code>sale.tax</code>" in render.markdown(found)
    models = {each["name"]: each["explanations"] for each in found.to_json()["models"]}
    cause = {"model": "sale", "column": "amount", "role": "filters"}
    assert models["large"] == [{"column": None, "causes": [cause], "unknown": []}]
    assert models["sale"] == []

    found.written_names.remove("tax")
    assert "sale.tax" not in render.markdown(found)
