"""Resolve one query of Redshift's. sqlglot parses it, and the names are resolved here.

sqlglot's own resolver leaves out the columns that only choose rows, and guesses at a name where it
lacks a table's columns.

    parsing        text to a tree
    queries        selects, unions and CTEs
    writes         what UPDATE, DELETE, INSERT and MERGE add to a table's lineage
    from_clause    tables, joins and unnesting, with `pivots`
    expressions    what one value reads
    scope          what a name means at one place in the query
"""
