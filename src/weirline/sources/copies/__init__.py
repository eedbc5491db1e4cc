"""Copy a PostgreSQL or MySQL database: `[sources.NAME]` with a `connection`.

In one snapshot, the source gives a hash of each row. Those are compared with the hashes in the
landing, and only the rows that differ are fetched. They land as an entry of the table's log, which
the loader applies. The warehouse knows each row by its hash, so no table needs a key.

    run.py           a run from end to end
    server.py        what is asked of a source; postgres.py and mysql.py answer
    selection.py     which tables and columns, under which names
    extraction.py    from one table of the snapshot to an entry
    generation.py    the entries since the last whole one, which together make the table
    copy_loader.py   from the landing to the warehouse
"""
