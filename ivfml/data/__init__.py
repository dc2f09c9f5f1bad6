"""The column schema, reading, layouts and linkage."""
