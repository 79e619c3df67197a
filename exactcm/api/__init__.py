"""The public objects. They convert, call and wrap, and hold no mathematics."""
