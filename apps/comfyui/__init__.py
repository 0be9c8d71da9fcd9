"""TexBender in ComfyUI. The node runs the installed `texbender` command, so it adds no package to ComfyUI's own."""

from .node import TexBender

NODE_CLASS_MAPPINGS = {"TexBender": TexBender}
NODE_DISPLAY_NAME_MAPPINGS = {"TexBender": "TexBender: Texture from Pictures"}
