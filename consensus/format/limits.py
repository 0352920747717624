"""Every ceiling that the rules enforce. They are part of the format: auditors apply them too."""

MIB = 1024 * 1024

ENTRY_BYTES = 65_535
PAYLOAD_BYTES = 65_000  # leaves room for an entry's header
NAME_BYTES = 100
ID_BYTES = 200
WITNESSES = 1024
ORACLES = 16
RESOLVERS = 128  # an escalation receipt names them, and must fit in an entry
FIELDS = 256
CLAIM_BYTES = 2 * MIB  # also arguments, results and reasons
EVIDENCE_BYTES = 32 * MIB
EVIDENCE_ITEMS = 64
CONTENT_BYTES = 2 * CLAIM_BYTES + EVIDENCE_BYTES  # all that one statement brings
WEIGHT = 1_000_000
TIMEOUT_SECONDS = 10 * 366 * 86_400
RETENTION_SECONDS = 100 * 366 * 86_400
RETENTIONS = 4096  # that stand at one time

LABELS = 16
CHOICES = 1024
ACTIONS = 64  # that a policy lists
GRANTS = 16  # of an action
CONDITIONS = 32  # of an action, and again of each grant and of a caller
CONDITION_CHARACTERS = 2048
TEAMS = 32  # of a principal
KEYS = 16  # that a person holds at one time
INVITATION_SECONDS = 3 * 86_400
PEOPLE = 16  # whose approvals or rulings a policy may need

MEMORY_CHARACTERS = 65_536
METADATA_BYTES = 65_536
TAGS = 32
LINKS = 1024  # per memory
MEMORIES_PER_ACTION = 64
MEMBERS = 512  # named in a room's terms; an organisation counts once
OWNED_KEYS = 256
ROOM_TERMS = 4096

# Per event. They bound what a principal can make the ledger write, and every reader replay.
ROUNDS = 256
AMENDMENTS = 8
STATEMENTS_PER_SPEAKER = 16  # in a round, and as many failures
RULINGS = 64  # in a round
AUTHORISATIONS = 4096
REFUSALS = 4096
REFUSED_CALLS = 32  # of one actor, that are kept with their arguments
REFUSED_CALL_BYTES = 65_536
SHADOW_CALLS = 4096  # of one actor
REQUESTS = 256
ANSWERS_PER_PERSON = 64
SET_ASIDE = 64  # entries, in one record
