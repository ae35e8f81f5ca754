"""The statistics and the reports of `dsh compare`."""
