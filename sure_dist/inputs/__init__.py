"""What users bring: files, tables of numbers and names."""
