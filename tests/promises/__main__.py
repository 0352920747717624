"""`python -m tests.promises` adds what the manual shows to promised.txt. Run it at each release."""

from tests.promises import PROMISED, manual, offered, promised

before = promised()
after = before | manual.shown(offered(), manual.pages())
PROMISED.write_text("".join(f"{line}\n" for line in sorted(after)))
print(f"Added {len(after - before)} promises to {PROMISED.name}.")
