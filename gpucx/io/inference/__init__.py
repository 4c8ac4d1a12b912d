"""Inferring what a file's cells mean: the target, the type of each column, and what to skip.

The rules for single values are in `gpucx.data.values`, and are shared with DataFrames. These
modules apply them to a `RawTable`, and word the errors and notes in terms of the file.
"""
