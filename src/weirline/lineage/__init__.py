"""`weirline lineage`: where a column comes from, and what it feeds.

What cannot be resolved is never dropped. It becomes a `Gap`, which has a reason and the columns
that it may hide, so a walk in either direction meets it.

    traces, layouts    what a value is made from, and the columns that a query gives
    sql/               resolves one query against the tables that it reads
    models             adds what dbt does around the query, and resolves each model once
    order              where a table's columns are not in the order of its query
    walk               follows a column up or down through the models
    stored/            the live project, as the bucket knows it
    names, report      reads the question, and words the answer

A preview runs in dbt's environment, and uses all of this but `stored/`, `names` and `report`.
"""
