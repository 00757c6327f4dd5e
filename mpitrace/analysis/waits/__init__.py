"""The wait graph: which thread of a stalled job cannot go on until which ranks act.

`calls` reads what each thread is in. `transfers`, `collectives` and `one_sided` give those calls
their needs, and `graph` works out which ranks nothing can release.
"""
