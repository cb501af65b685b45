"""The C runtime that ships in every bundle, and the native bridge through which Python calls it."""
