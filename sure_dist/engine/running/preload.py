"""Imported by the local cluster's fork server, which thereby does most of the work of starting a worker once."""

import gc
import os
from importlib import import_module

gc.disable()
for module in ("distributed", "sure_dist.engine.running.tasks", "numba", "scipy.linalg", "scipy.special"):
    import_module(module)
# numba sets up its compiler before it loads a first kernel, even one that is already compiled.
import_module("numba.core.registry").cpu_target.target_context.refresh()
gc.freeze()  # A collection in a worker would copy every page that it shares with the others.
gc.set_threshold(50_000)
gc.enable()

# Linux shares a busy machine among sessions, and all the workers would get the share of one.
os.register_at_fork(after_in_child=os.setsid)
