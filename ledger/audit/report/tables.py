"""The report's tables: their keys and columns, which programs depend on, and their words."""

from contextlib import ExitStack
from tempfile import TemporaryFile

from cowitness.ledger.audit.report.document import Table

OUTCOMES = {
    "agreed": "Agreed",
    "ruled": "Ruled",
    "single": "Single",
    "pending": "Pending",
    "halted": "Halted",
    "void": "Void",
}
_ENTRY = {"entry": "Entry", "time": "Time (UTC)"}
_ACTION = {"event": "Event", "action": "Action", "by": "By", "state": "State", **_ENTRY}

OF_THE_PERIOD = (
    "exceptions",
    "actions",
    "rulings",
    "reopenings",
    "failures",
    "refusals",
    "privilege_changes",
)
"""The others are of the whole log, or of how things stand at its end."""

_TABLES = {
    "ledger_keys": (
        "Keys trusted",
        "Every key and origin under which the ledger has signed, the current one last. Each "
        "change is signed in the log, so trust in the one given carries to the others.",
        {"key": "The ledger's key", "trusted": "Given by the auditor"},
    ),
    "exceptions": (
        "Exceptions",
        "The rules allowed each of these, and each may have a good reason. Ask for it.",
        {
            "code": "Code",
            "event": "Event",
            "by": "Ask",
            "detail": "What happened",
            "entries": "Entries",
            "time": "Time (UTC)",
        },
    ),
    "actions": (
        "Actions",
        "Every authorisation, by event, with whose word it rested on at the time. The outcome is "
        "the actor's own report: unknown means that it ended, and nothing says how. Grants are "
        "counted from 1.",
        {
            "event": "Event",
            "action": "Action",
            "ref": "Reference",
            "by": "Actor",
            "outcome": "Outcome",
            "policy": "Policy",
            "policy_version": "Version",
            "grant": "Grant",
            "round": "Round",
            "owners": "Actor's owners",
            "scope": "Scope",
            "verdict": "Verdict",
            "method": "Decided by",
            "relied_on": "Relied on entry",
            "witnesses": "On the word of",
            "ruled_by": "Ruled by",
            "approved_by": "Approved by",
            "closed_by": "Closed by",
            "released_by": "Released by",
            "reviewed_by": "Reviewed by",
            "superseded": "Superseded",
            "undone": "Undone",
            "entries": "Related entries",
            **_ENTRY,
        },
    ),
    "rulings": (
        "Rulings",
        "Each person's ruling, with the verdict before it and whose claims it went against. One "
        "does not stand if it was replaced, its key was revoked, too few people gave it, or the "
        "event was reopened.",
        {
            "event": "Event",
            "by": "By",
            "round": "Round",
            "ruling": "Ruling",
            "accepted": "Claim of",
            "overruled": "Verdict before",
            "overruled_entry": "At entry",
            "against": "Against",
            "replaces": "Overrules",
            "stands": "Stands",
            **_ENTRY,
        },
    ),
    "reopenings": (
        "Reopenings",
        "Each time that the witnesses were asked again, which set earlier testimony and rulings "
        "aside. The opener needs a cause that the rules name. A resolver needs none.",
        {
            "event": "Event",
            "by": "By",
            "round": "New round",
            "as_resolver": "As resolver",
            "new_question": "New question",
            "policy_version": "Policy's version",
            "overruled": "Verdict before",
            **_ENTRY,
        },
    ),
    "failures": (
        "Failures",
        "Each time that a witness or an oracle was asked and could not answer. It keeps its seat, "
        "and may still answer in that round.",
        {
            "event": "Event",
            "by": "By",
            "role": "As",
            "round": "Round",
            "answered": "Answered",
            **_ENTRY,
        },
    ),
    "refusals": (
        "Refusals",
        "What the gate stopped: once for each event, actor, action and cause.",
        {"event": "Event", "action": "Action", "by": "Actor", "cause": "Cause", **_ENTRY},
    ),
    "privilege_changes": (
        "Privilege changes",
        "Every change to who may do what. A key is rotated with the old key's consent, and "
        "replaced by an admin without it.",
        {
            "change": "Change",
            "principal": "Principal",
            "by": "By",
            "detail": "Detail",
            "roles": "Roles after",
            "human": "Person",
            **_ENTRY,
        },
    ),
    "verdicts_over_time": (
        "Verdicts over time",
        "Events by when they were opened (UTC) and how they stand now. Agreed: by vote, oracle or "
        "verifier. Ruled and void: by a person. Single: on one witness's word. Ever halted: "
        "escalated at some time, settled since or not. An event stays pending until its deadline "
        "is on record, which on a ledger that no one uses can be long after it has passed.",
        {"day": "Opened", "events": "Events", **OUTCOMES, "ever_halted": "Ever halted"},
    ),
    "witnesses": (
        "Dissent per witness",
        "In events, by the last round of each. Compared: the witness gave a claim, and a claim "
        "stands. Dissented: of those, it differed from what stands or signed two claims. Dissent "
        "shows disagreement, not error.",
        {
            "witness": "Witness",
            "events": "Named",
            "compared": "Compared",
            "dissented": "Dissented",
            "silent": "Silent",
            "failed": "Failed",
            "abstained": "Abstained",
            "late": "Late",
            "equivocated": "Two claims",
        },
    ),
    "open_escalations": (
        "Open escalations",
        "Events that wait for a person: each is halted, or held up by a failed oracle or an "
        "unfinished ruling. Erased events are left out, since no one can rule on them.",
        {"event": "Event", "policy": "Policy", "reason": "Why", **_ENTRY},
    ),
    "pending_events": (
        "Pending events",
        "Those with no verdict at the checkpoint, with the entry that opened each.",
        {
            "event": "Event",
            "policy": "Policy",
            "reason": "Why",
            "awaits": "Awaits",
            "deadline": "Deadline (UTC)",
            **_ENTRY,
        },
    ),
    "open_conflicts": (
        "Open memory conflicts",
        "Pairs of shared memories that a detector found to contradict, and no one has settled.",
        {"room": "Room", "conflict": "Conflict", **_ENTRY},
    ),
    "actions_in_doubt": (
        "Actions in doubt",
        "Each failed or has no outcome on record, and no one has released or closed it. Any that "
        "was still running at the checkpoint would be among them.",
        _ACTION,
    ),
    "actions_superseded": (
        "Actions on superseded verdicts",
        "The verdict that each relied on was later replaced.",
        {**_ACTION, "relied_on": "Relied on entry"},
    ),
    "revocations": (
        "Revoked keys",
        "Where a key was compromised, its testimony, findings, rulings, approvals and releases "
        "from that entry on no longer count. Its manifests, reopenings, enrolments, policies, "
        "erasures, closures and actions stand.",
        {"principal": "Principal", "by": "By", **_ENTRY, "since": "Compromised since entry"},
    ),
    "erasures": (
        "Erasures",
        "That content is gone. Its verdicts were recomputed from digests.",
        {"subject": "Of", "by": "By", **_ENTRY},
    ),
    "imports": (
        "Imported records",
        "The importer held the keys, so the agents did not sign these themselves. They are "
        "counted in the tables above.",
        {
            "by": "Opened by",
            "policy": "Policy",
            "events": "Events",
            "records": "Records",
            "first_entry": "First entry",
            "last_entry": "Last entry",
        },
    ),
}


def empty_tables(stack: ExitStack) -> dict[str, Table]:
    return {
        key: Table(*words, stack.enter_context(TemporaryFile("w+", encoding="ascii")))
        for key, words in _TABLES.items()
    }
