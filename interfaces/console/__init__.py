"""A local web page on which one person settles what the agents could not."""
