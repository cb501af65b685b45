"""The back ends on the processor: traced functions that are compiled on first use."""
