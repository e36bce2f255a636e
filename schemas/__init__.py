"""Requests, replies, events and settings, as pydantic models."""
