"""Finding and loading models, their edit sites, and turning trials into their tokens."""
