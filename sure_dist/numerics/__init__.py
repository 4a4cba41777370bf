"""What every kernel builds on: compilation, vector lanes and random streams."""
