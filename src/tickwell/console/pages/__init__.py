"""A file for each part of the console: its routes, and what they hand to the templates."""
