"""Sphinx settings. Build the manual with `sphinx-build docs build/site`."""

import gpucx

project = "gpucx"
release = gpucx.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
html_theme = "furo"
html_show_copyright = False

default_role = "literal"
myst_heading_anchors = 3
numpydoc_show_class_members = False  # autodoc lists them
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "inherited-members": "Mapping, tuple, BaseException"}


def setup(app):
    app.connect("autodoc-skip-member", _skip_sklearn_members)


def _skip_sklearn_members(app, what, name, member, skip, options):
    """Leave out the methods inherited from scikit-learn, which its own manual covers."""
    return (getattr(member, "__module__", None) or "").startswith("sklearn") or None
