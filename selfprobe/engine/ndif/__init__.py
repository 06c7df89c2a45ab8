"""Running on NDIF: its client, the checks before a queue, and jobs seen through to their readings."""
