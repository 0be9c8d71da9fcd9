"""The paper's 2D tasks. Pictures are [B, 3, H, W], from 0 to 1."""
