"""From per-replication results to summaries, tables and figures."""
