"""What a job is to do, decided from facts alone. Nothing here imports dbt, or calls anything.

`manifest` reads dbt's manifest into a `project`. Each other file answers one question about it:

    selection     Which nodes are meant, and how is dbt told to run exactly those?
    locks         Which relations does the job write, and which does it read?
    owners        Would it replace another project's table?
    retries       What does a retry run, carry over or refuse?
    appends       Are the rows that an earlier try appended in the table?
    hooks         Which start and end hooks does it run again?
    batches       Which window does a microbatch model owe?
    state         What has changed, for `state:modified` and its like?
    changes       May `only_changed` leave a node as it is?

Those rest on `fingerprints` of nodes, and on three readers of text: `statements` for what has been
sent, `reads` for a query's inputs, and `jinja_calls` for a hook's Jinja. `built_relations` is for
the readers' grants.

An argument `wrapped` lists the materializations that are dbt's own in this project. The overlay
stands around those, so only their nodes can be given orders.
"""
