"""dbt's container image, and what runs in it. The worker's side is `weirline.airflow.runners`."""
