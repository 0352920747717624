"""What a command will really act on, which an approver sees and the approval binds.

`reading` reads a rule's `facts`, and the rule sets that are shipped here. `gathering` finds the
command in its line and the folder it runs in. `probe` looks at that folder, and `programs` knows
what to look for before git, kubectl and terraform. Only `reading` is imported for every call.
"""
