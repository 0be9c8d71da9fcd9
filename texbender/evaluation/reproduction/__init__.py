"""`texbender reproduce`: the FlowBender paper's tables and figures, each from data to picture."""
