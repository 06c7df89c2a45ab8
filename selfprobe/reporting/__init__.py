"""A cube for people and for other programs: figures, the report, and exported tables. Imports no torch."""
