"""Keeps models at the levels of the journey's stages. See docs/methods/level.md."""
