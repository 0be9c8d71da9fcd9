"""A document as the files that a web page, an engine, a phone or a printer takes."""

from texbender.exports.options import ExportOptions, ImageFormat, Target, Unit, Up

__all__ = ["ExportOptions", "ImageFormat", "Target", "Unit", "Up"]
