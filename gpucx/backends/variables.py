from gpucx.backends.duals import Extremes, Variables  # noqa: F401
