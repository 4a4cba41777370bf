"""The format on disk: an append-only journal that is the truth, and Zarr arrays that are a view of it."""
