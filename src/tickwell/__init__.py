"""Cron as a shared service, on PostgreSQL."""
