"""Reading tables and captures, and writing CSV."""
