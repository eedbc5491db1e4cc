"""`DbtTaskGroup`: a dbt project's graph, as a task for each model.

By default one task, the *build task*, runs dbt for the whole group and keeps a report in XCom. The
others, its *followers*, read that report and end as their nodes did.

- `drawing` makes the tasks, while the DAG file is imported.
- `dbt_tasks` has the tasks that run dbt, and `follower_tasks` the followers.
- `siblings` asks Airflow about the group's other tasks, and `kept` what outlasts a clearing.
- `following` decides how each try of a follower ends, once, and that ending is kept in XCom.
- `shown_states` has Airflow's screens show that ending.

The followers' trigger is in `weirline.airflow.triggers`, since Airflow stores that path.
"""
