"""The GPU check: all that only a GPU can show, on random models, with no network."""
