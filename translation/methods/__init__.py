"""The translation methods, with their networks and losses."""
