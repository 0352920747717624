"""Every kind of record, and the unions of kinds that the rules match over."""

from cowitness.consensus.records import actions, admin, events, memory, retention  # noqa: F401
from cowitness.consensus.records.base import DECLARED, Record

RetentionKind = retention.Retention | retention.RetentionLift
PairKind = memory.Link | memory.Settlement | memory.Lapse
MemoryKind = memory.NewMemory | memory.Check | memory.Deprecation | memory.MemoryErasure | PairKind

KINDS: dict[str, type[Record]] = {
    kind.payload_type(rulebook): kind for kind in DECLARED for rulebook in sorted(kind.rulebooks())
}
"""By payload type."""
