"""All that travels to NDIF, and nothing else.

These modules go there as source. They use only functions, builtins and tensors, import single names from
each other, and never read a weight: in NDIF's sandbox that gives garbage and no error.
"""
