"""The ``info`` command, which describes the backend that this machine would use."""

import gpucx
from gpucx.cli.options import BackendOptions, Json
from gpucx.cli.printing import print_text, show_json


def info(compute: BackendOptions, as_json: Json = False) -> None:
    """Say which backend runs large jobs here, and why."""
    from gpucx.backends import choose

    with compute.started() as choice:
        backend, reason = choose(choice)
        hardware = backend.describe()
        memory_budget = backend.memory_budget
        features = backend.features()
    if as_json:
        return show_json(
            {
                "version": gpucx.__version__,
                "backend": backend.name,
                "reason": reason,
                "hardware": hardware,
                "memory_budget": memory_budget,
                "features": features,
            }
        )
    print_text(f"gpucx {gpucx.__version__}")
    print_text(f"Backend: {backend.name} ({hardware})")
    print_text(f"Reason: {reason}")
    print_text(f"Memory budget: {memory_budget / 1e9:,.1f} GB")
    for feature, state in features.items():
        print_text(f"{feature.capitalize()}: {state}")
