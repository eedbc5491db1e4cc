"""dbt in a container: the three runners, the image, and what runs in it.

A runner only starts and stops a container. `launch` is the task's side of a job for all three,
and `entry` and `in_container` are the container's.
"""
