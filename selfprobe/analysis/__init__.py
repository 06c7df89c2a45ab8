"""What a cube shows: scores, intervals and findings. Imports no torch."""
