"""Checks of a machine and of a server."""
