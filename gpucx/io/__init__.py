"""Reading tables from files, and writing their cells back unchanged."""
