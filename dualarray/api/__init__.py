"""The Array API standard's functions, a module per chapter, composed from primitives."""
