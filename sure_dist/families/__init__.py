"""Families of estimators tuned by SURE. Arrays in, arrays out."""
