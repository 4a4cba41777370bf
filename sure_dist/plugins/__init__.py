"""Users' own code: loading it, and finding out what its results rest on."""
