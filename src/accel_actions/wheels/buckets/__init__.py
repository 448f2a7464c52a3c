"""Folders in object storage."""
