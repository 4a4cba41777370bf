"""Compute what a store lacks, on a Dask cluster."""
