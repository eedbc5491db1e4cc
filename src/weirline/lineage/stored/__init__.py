"""The live project, from the bucket alone, so that the warehouse stays asleep.

project    the live graph, joined with all that follows
builds     each model's compiled SQL and manifest, from history
release    a release's files
edits      Has a model been edited since that build?
jinja      what a model's Jinja may do besides giving its query
hooks      what hooks write, with `hooked_tables` for those that are not followed
inputs     the columns of seeds, loaded tables and other sources
"""
