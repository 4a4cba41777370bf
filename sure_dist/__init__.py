"""Distributed Monte Carlo for the excess optimism of SURE-tuned estimators."""
