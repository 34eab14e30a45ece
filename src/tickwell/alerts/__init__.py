"""Alerts: their words, and sending them through Apprise."""
