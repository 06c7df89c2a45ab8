"""The stored result: its schema, safe writing and resuming. Imports no torch."""
