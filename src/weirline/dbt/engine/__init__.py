"""Runs one job, in dbt's environment and in a process that ends when the job does.

dbt is a program that this one starts. It is driven by its command line, and followed by its JSON
events and its artifacts, so nothing here imports it. `run_job` tells the whole story, and `build`
the part of a command that runs nodes. Only the packages that dbt itself needs may be imported.
"""
