"""What weirline adds to a copy of the team's project. The team's own folder is only read.

`copy` makes the copy, and `macros/` holds the few macros that go into it. They carry out the
`orders` that the engine gives in dbt's variables, and tell it what they see through dbt's log.
`names` decides where nodes are built, and `artifacts` takes all of this out of a manifest again.
"""
