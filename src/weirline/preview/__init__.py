"""`weirline preview`: what the working folder's changes would do to the data.

dbt runs on the caller's machine and reaches the warehouse through the Data API, as a user that can
write only scratch schemas. So a pull request's code never runs on an Airflow worker.

dbt is not told of the scratch schemas. It renders every node with the names that a run gives it,
and each statement is redirected on its way to the warehouse.

    start, process         the caller's side, and the process that holds the time limit
    builds, versions       dbt's parse, rendering and builds of one version of the project
    changes                Which nodes would dbt send something else for?
    sql_text, statement    What does a statement name, and what does it do?
    layers                 Where is it sent instead?
    sandbox, trials        build both versions, and compare what they left
    refreshes              Does the next run deliver the change, or only a full refresh?
    doubts, failures       What can a preview not know? What did the edit break?
    explaining             Which changed column explains each one downstream?
    compare                all of that in order, giving the `findings` that `render` words
"""
