"""A family that a user wrote in plain NumPy, and the tuning, oracle and Stein term that we supply for it."""
