"""Annotation tools. Each has a module behind `base.Tool`; the other modules keep a pool and a tool in step."""
