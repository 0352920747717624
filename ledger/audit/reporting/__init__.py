"""An audit's result as a file for the record: a page, JSON or CSV."""
