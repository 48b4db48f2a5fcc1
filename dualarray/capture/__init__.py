"""What a function reads and writes besides its arguments, and which code is a library's.

`watching` runs a call, and tells `reads` what each line is about to load and store. Each object that this leads to
gets its guard from `state`, by way of `data` and `code`; `kinds` says which can have one. `holders` keep copies of
dicts, classes, cells and lists, from which `writes` finds what the call changed. `source` makes one function of it all.
"""
