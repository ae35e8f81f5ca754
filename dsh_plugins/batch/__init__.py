"""`dsh batch` and `dsh compare`: many tasks, on this machine or on a Dask cluster."""
