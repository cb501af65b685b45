"""How weights are stored: without zero blocks, in half precision, shared or packed."""
