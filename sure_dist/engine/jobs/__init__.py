"""Read and check a job, and turn it into a plan."""
