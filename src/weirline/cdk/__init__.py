"""The constructs that a project's stacks/stack.py wires together.

Nothing is imported here, since Lambda loads `handlers` without the CDK.
"""
