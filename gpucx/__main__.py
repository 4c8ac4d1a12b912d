"""``python -m gpucx`` is the ``gpucx`` command."""

from gpucx.cli import main

if __name__ == "__main__":
    main()
