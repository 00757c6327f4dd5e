"""The data model, merging and the file format."""
