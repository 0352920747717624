"""What differs between the rulebooks.

Only the latest is written. The earlier ones remain so that stored logs replay as they were
decided, and every rule that they lack is named here.
"""

LATEST_RULEBOOK = 3


class Rulebook:
    """Each attribute says whether the rulebook has that rule."""

    def __init__(self, number: int) -> None:
        self.number = number

        self.parties_cannot_rule = number >= 2
        """No one rules on an event that they opened or speak in, or acts on their own ruling."""
        self.actions_rest_on_values = number >= 2
        """An action is superseded when the values that it ran on change. Before, any new receipt
        superseded it, and a release freed only the last attempt."""
        self.briefs_name_policy = number >= 2
        """A verifier is told the policy, so that it can read the claims by their form."""

        self.failures_count = number >= 3
        """A witness that has failed is not waited for. Before, its seat was simply silent."""
        self.findings_bind_votes = number >= 3
        """New evidence after a finding makes a new brief. Before, a vote could then decide."""
        self.rulers_must_remain = number >= 3
        """An unfinished ruling ends when its author may no longer rule."""
        self.lists_begun_rulings = number >= 3
        """An event with an unfinished ruling is listed among those that wait for a person."""
        self.seen_names_ruling = number >= 3
        """A ruling changes its event's `seen`. Before, that named the testimony alone."""
        self.policy_sets_terms = number >= 3
        """A written policy alone permits a single witness, an oracle, a retry or a scope, and an
        action needs a condition. Before, the caller chose."""
        self.actors_are_independent = number >= 3
        """An actor, or its owner, does not open, decide, approve or release its own action."""
        self.actions_wait_for_oracles = number >= 3
        """No action runs past an oracle that has failed, or that may still speak in time."""
        self.approvals_are_personal = number >= 3
        """A request is one actor's, an approval is of one request and lapses, and a denial outlasts
        approvals. Before, a person's last word on the action was the only one that counted."""
        self.arguments_are_strict = number >= 3
        """A bound argument's name is a path, and its number may be decimal text. An optional field
        needs every seat."""
        self.added_fields_supersede = number >= 3
        """Without a form, a verdict that gains a field is another verdict."""
        self.retries_respect_resources = number >= 3
        """A retry waits while another event uses its `once_per` resource."""


RULEBOOKS = {number: Rulebook(number) for number in range(1, LATEST_RULEBOOK + 1)}
LATEST = RULEBOOKS[LATEST_RULEBOOK]
