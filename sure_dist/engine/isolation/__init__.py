"""Run a study, and keep users' code in a process of its own."""
