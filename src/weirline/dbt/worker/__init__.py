"""What runs inside dbt's environment: one job, in one process, which ends when the job does.

It may import only what requirements/dbt.txt holds. `run_job` tells the whole story, and every
change to dbt's own code is in `patches`.
"""
