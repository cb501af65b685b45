"""The one estimate of a kernel's time on a machine."""
