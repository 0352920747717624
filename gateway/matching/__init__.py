"""Whether a rule covers a call. It goes by what the call would do, and not by how it is written.

`parts` splits a call into the commands and files that are judged one by one. `words` splits a
plain line of shell, `syntax` parses any other, and `wrappers` finds the commands within commands.
`commands` compares one with a rule, and `paths` compares a file. `effects` knows what some programs
do with their arguments, and `touches` lists the files of a line. None of them runs anything.
"""
