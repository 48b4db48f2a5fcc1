"""From one recorded call to a routine that a back end can replay.

`trace` records the operations and guards as a program, which is planned like any other graph. `buffer_assignment`
then turns the plan's steps into actions on planned memory, with the help of `single` for those that did not fuse.
"""
