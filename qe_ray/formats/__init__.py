"""A file a format, for reading and writing: lines, tables, predictions and WMT submissions."""
