"""The search indexes, by words and by meaning.

They only suggest ids. Each memory is then read from the log, as the reader, before anyone sees it.
"""
