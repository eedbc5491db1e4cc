"""Break, mend, clear and mark generated DAGs on a real Airflow, and judge what is then shown.

- `pipelines` draws a DAG and its models. Each node writes to a log in the warehouse when it runs.
- `steps` draws what a person does next.
- `screens` reads Airflow, the asset events, the run's page, `weirline history` and that log.
- `judge` is the model of what they should show. It knows only the log and what the person did.
- `campaign` takes several sequences through their steps together, so that they share each sync.
"""
