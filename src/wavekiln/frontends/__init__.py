"""Importers. Each turns one kind of source into an offline `Network`."""
