"""Reading labelled tables from files, and writing their rows back unchanged.

    file --formats--> RawTable --inference--> LoadedFile (X and y)
                          '-----writing-----> a new file

The `RawTable` keeps every cell as it was written, so output files do not depend on how the cells
were interpreted. `table` runs the reading steps, and `settings` holds their thresholds.
"""
