"""Elementary functions as C source that needs no libm. docs/maths.md gives their errors."""
