"""Exact values, bounds and laws. Arrays in, arrays out."""
