"""What runs inside dbt's environment: one job, in one process, which ends when the job does.

It may import only what requirements/dbt.txt holds. Patches to dbt last for that one job.
"""
