"""What users bring: tables of numbers and their own code."""
