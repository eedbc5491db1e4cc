name: revenue
profile: revenue

models:
  revenue:
    +materialized: table
