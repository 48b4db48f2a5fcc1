"""From one recorded call to a routine that a back end can replay.

`trace` collects the operations and guards as one expression, which is planned like any other. `placement`
then turns the plan's steps into actions on planned memory, with the help of `single` for those that did not fuse.
"""
