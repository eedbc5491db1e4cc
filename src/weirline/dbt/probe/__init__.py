"""Ask dbt about a project, with no warehouse: its files, its packages and its graph.

`client` is for the caller, and `main` answers it in dbt's environment.
"""
