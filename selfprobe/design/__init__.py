"""What to ask: settings, protocols, trials and their material. Imports no torch."""
