"""Flow matching with feedback (FlowBender). It sees tensors, a velocity function and an operator, and nothing else.

Time runs as in the paper: 0 is noise and 1 is clean.
"""
