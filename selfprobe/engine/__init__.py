"""How to run it: the plan, the trace, and the local and NDIF runners."""
