"""Studies: parameters and random streams in, named per-replication arrays out."""
