"""Studies: their catalog and runner, and the tables, plots and dashboard of their runs."""
