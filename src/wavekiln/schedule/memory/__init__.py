"""The strides and the place of every buffer."""
