"""Whether a rule covers a call. It goes by what the call would do, and not by how it is written.

`parts` splits a call into the commands and files that are judged one by one. `syntax` and
`wrappers` find every command in a line of shell, `commands` compares one with a rule, and `paths`
compares a file. `effects` knows what some programs do with their arguments, and `touches` lists
the files of a line for the guard. None of them runs anything.
"""
