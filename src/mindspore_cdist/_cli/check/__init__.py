"""The benchmark.

`command` saves the inputs of each of the `rows`, and starts one `worker` for each library, one after another.
So no library meets another's threads or memory pool. `worker`, `libraries` and `rows` import nothing from
above this folder: a worker loads it as a package of its own, so that the peers run without MindSpore.
"""
