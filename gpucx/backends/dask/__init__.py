"""The Dask backend: the table goes to every worker once, and the queries are divided among them.

backend.py  the primitives, and the connection to the scheduler
index.py    searches, split by query rows or into pairs of blocks
tasks.py    sending shared values and tasks to the workers, and running them there
"""

from gpucx.backends.dask.backend import DaskBackend

__all__ = ["DaskBackend"]
