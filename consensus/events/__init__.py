"""An event as a whole: the rules of each kind of record in it, its lists and its readers."""
