"""`weirline preview`: what the working folder's changes would do to the data.

dbt runs on the caller's machine and reaches the warehouse through the Data API, as a user that can
write only scratch schemas. So a pull request's code never runs on an Airflow worker.
"""
