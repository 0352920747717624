"""The English word lists that the rules use. An underscore joins the words of a phrase.

A list made by `_words` is matched with a token's `lower`, and the others with its `key`, a stem.
"""

from cowitness.memory.words import stem

_Table = dict[str, set[tuple[int, int]]]
"""For each stem, the lines that hold it, and on which side of their bars it stands."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _stems(text: str) -> frozenset[str]:
    return frozenset(map(stem, text.split()))


def _table(text: str) -> _Table:
    table: _Table = {}
    for number, line in enumerate(text.replace("\n        |", " |").splitlines()):
        for side, words in enumerate(line.split("|")):
            for word in _stems(words):
                table.setdefault(word, set()).add((number, side))
    return table


COPULAS = _words("is are was were am be been being remains remain became becomes")
AUXILIARIES = COPULAS | _words(
    "has have had do does did will would shall should must can could may might"
)
INDEFINITE = _words("a an")
DEFINITE = _words("the our its their his her")
ARTICLES = INDEFINITE | {"the"}
PRONOUNS = _words("i you he she it we they")
BEFORE_VERBS = PRONOUNS | _words("to not please will would shall should must can could may might")
PREPOSITIONS = _words("of in on at to for by with from as into onto per via within across through")
FUNCTION_WORDS = (
    AUXILIARIES
    | ARTICLES
    | PREPOSITIONS
    | _words(
        """and or but that which who whom whose this these those it its they their them we our us
        i my you your he his him she her there here than then so also too very just still yet now
        already currently any anymore ever again longer about around please each every both all
        only exactly fully actually really successfully s"""
    )
)
NEGATORS = _words("not no never none nobody nothing neither nor without")
# A sentence with one of these does not assert what it says.
HEDGES = _words("may might could if unless whether maybe perhaps possibly sometimes some")
AT_FIRST = _words("originally initially")
# These may stand between a subject and its verb, and change nothing.
AT_PRESENT = _words("now currently still actually already")
FORMERLY = AT_FIRST | _words("previously formerly")
BOUNDS = _words("before after until till since")
COMPARISONS = BOUNDS | _words("over under above below near plus minus up down another")
IRREGULAR_VERBS = _words(
    """went ran took made got gave came began won lost wrote built sent left met held led paid
    sold bought kept grew rose fell broke found chose said told saw spent cost hit shut flew"""
)
# With one of these, a figure measures something other than it would without.
QUALIFIERS = _words(
    """spent remaining left used extra additional more overtime average peak target forecast
    estimated minimum first last next"""
)
# A number after one of these says how much, where after another noun it says which.
MEASURES = _words(
    """total count size length limit timeout score price cost age version net gross minimum maximum
    min max temperature pressure usage load rate depth width height weight"""
)
# Nouns whose number names one of several even before a plural, as in "order 7 ships".
NUMBERED = _words(
    """room floor building gate dock bay rack node server host shard replica cluster zone region
    site line lane phase stage step sprint wave tier level ticket issue incident case order
    invoice contract batch lot build release job pr port flight route store unit warehouse plant
    customer account tenant user team group section chapter clause article item option week day
    season episode track platform terminal machine pump truck sev severity priority"""
)

# Before a colon, these say what kind of note follows, and nothing of its subject.
HEADINGS = _words(
    """action_item aside attention blocker context correction decision fact follow_up fyi heads_up
    idea important info memo n.b. nb next_step note note_to_self notice observation ps re reminder
    status_update summary takeaway task tip to_do todo update urgent warning"""
)

# Words that carry a value without changing what it is the value of.
LIGHT = _stems(
    """schedule plan set expect size length level confirm agree move reschedule postpone push change
    update total stand come amount take took get got go went happen occur held hold date time number
    count value figure status state current new latest official final configure fix_at report show
    note said say says measure reach hit run ran use make made long work_out take_place took_place
    period people person overall team decide turn switch mark keep kept"""
)

# A thing begins and ends only once.
_BEGINNINGS = "born originate create found form establish invent"
ONCE = _stems(f"{_BEGINNINGS} premiere debut die pass_away bury named_after")
# Only one subject can do these to a given object.
SOLE_ROLES = _stems(
    """own lead led manage head chair command found invent direct wrote written develop produce
    manufacture design won cause on_call in_charge responsible"""
)
# What follows one of these has a single value, so that another value contradicts it.
SINGLE_VALUED = _stems(
    """assign host locate situate base headquarter run store written built held point listen default
    report_to belong live sit move pin choose chose select pick award price bill set take_place
    took_place maintain reachable reside resolves_to ships_from goes_by"""
)
# Done again and again, so that another date means another occasion.
REPEATED = _stems("visit attend met travel flew play call watch")
# Nouns and verbs that ask for one answer, even if it is not a name.
ATTRIBUTES = _stems(
    """owner lead cause root_cause reason status priority severity colour color format language
    currency method mode type default location venue region algorithm protocol assign own written
    store locate goes_by"""
)
# What has one of these has only one: "has the IP address", but not "has the key".
IDENTIFIERS = _stems(
    """address ip ipv4 ipv6 mac hostname domain url id identifier number serial extension code
    version port username title subnet postcode zip plate iban vin isbn sku email phone"""
)
# A person stands in each of these to one other at a time.
TIES = _stems("works_for works_at employed_by employed_at married_to engaged_to")
PEOPLE = _words("user customer candidate applicant")
# States that come and go.
TRANSIENT = _stems(
    """up down online offline healthy unhealthy available unavailable reachable unreachable working
    broken running stopped open closed enabled disabled slow fast full empty"""
)

_SYNONYMS = _table(f"""
    {_BEGINNINGS}
    premiere debut air broadcast
    create develop
    die pass_away
    launch go_live goes_live went_live release ship rollout roll_out start begin began kick_off
    kickoff kick_off start
    end finish conclude expire expiry expiration run_out valid_until
    guarantee promise commit
    worth value
    capacity hold
    complete finish
    deadline due
    cost price fee charge pay
    employee staff headcount employ worker people
    customer client
    vendor supplier provider
    contract agreement deal
    meeting call sync meet
    limit cap maximum max ceiling allow
    minimum min
    retain retention keep kept store
    timeout time_out
    database db
    production prod
    development dev
    configuration config
    repository repo
    application app
    authentication auth
    certificate cert
    backup back_up
    deploy deployment rollout
    deliver delivery arrive arrival
    last duration take took period term
    own owner responsible belong maintain maintainer
    lead led leader head manage manager in_charge
    locate situate base headquarter host
    affect impact
    cause root_cause reason
    buy bought purchase
    need require
    works_for works_at employed_by employed_at
    live reside
    weigh weight
    revenue sales turnover
    outage downtime
    bug defect
    big large huge
    small little tiny
    quick fast rapid
""")

# Each line, with those indented under it, is one question. Its answers exclude each other.
_STATES = _table("""
    true correct right accurate yes | false wrong incorrect
    up online healthy operational running reachable available live working responding
        | down offline unhealthy unreachable unavailable broken dead stopped crashed
    enabled on active activated | disabled off inactive deactivated
    open opened reopened | closed shut
    open reopened ongoing outstanding unresolved persists
        | resolved fixed closed mitigated solved
    passed succeeded success successful green completed | failed failure failing red
    approved accepted agreed_to granted signed_off authorized authorised
        | rejected denied declined refused vetoed turned_down | pending
    allowed permitted | forbidden prohibited banned blocked denied
    required mandatory compulsory obligatory need | optional voluntary
    complete finished done | in_progress unfinished pending ongoing underway
    paid settled | overdue outstanding unpaid
    confirmed go_ahead going_ahead goes_ahead proceeding on
        | cancelled canceled called_off scrapped off
    renewed extended | terminated cancelled canceled
    valid | expired revoked invalid
    supported | deprecated discontinued dropped
    on_track on_schedule on_time | delayed late behind behind_schedule slipped
        | early ahead_of_schedule
    under_budget within_budget | over_budget
    in_stock available | out_of_stock sold_out
    increased rose risen rise grew grown up raised higher climbed gained
        | decreased fell fallen fall dropped declined down lowered reduced shrank cut
        | flat unchanged
    improved better | worsened worse degraded
    public | private confidential internal
    encrypted | plaintext plain_text cleartext
    safe secure patched | vulnerable dangerous compromised
    present | absent missing
    included | excluded
    added | removed deleted
    kept retained | deleted purged discarded
    won win | lost lose
    profit profitable surplus | loss deficit
    free free_of_charge | paid chargeable
    full | empty
    alive | dead
    hired joined | fired left resigned
    manual manually | automatic automatically automated
    read_only | writable read_write
    in_sync | lagging out_of_sync
    permanent | temporary
    remote remotely virtual online | on_site onsite in_person
    positive | negative
    love like enjoy adore | hate dislike detest loathe
    satisfied happy pleased | dissatisfied unhappy
    high | medium moderate | low
    critical major | minor trivial
    fast quick | slow
    faster | slower
    cheap | expensive
    cheaper | more_expensive
    large big | small
    larger bigger | smaller
    strong | weak
    hot | cold
    good | bad poor
    above | below
    more | less fewer
    before | after
    inside indoors | outside outdoors
    red | amber yellow | orange | green | blue | purple | black | white | grey gray
    north | south | east | west
""")

# Each line is a family of things that are easily taken for one another.
_SIBLINGS = _table("""
    production prod | staging | development dev | test qa | sandbox | canary
    primary | secondary replica standby
    inbound ingress incoming | outbound egress outgoing
    upload | download
    import | export
    read | write
    minimum min | maximum max | average mean | median
    gross | net
    internal | external
    frontend | backend
    weekday | weekend
    old legacy | new
    start begin open launch | end finish close expire
    arrive arrival | depart departure leave
""")


PHRASES = frozenset(
    entry
    for entry in (*LIGHT, *ONCE, *SOLE_ROLES, *SINGLE_VALUED, *TIES, *_SYNONYMS, *_STATES)
    if "_" in entry
)


def _same_side(table: _Table, a: str, b: str) -> bool:
    return a in table and b in table and not table[a].isdisjoint(table[b])


def _other_side(table: _Table, a: str, b: str) -> bool:
    return any(x[0] == y[0] and x != y for x in table.get(a, ()) for y in table.get(b, ()))


def synonyms(a: str, b: str) -> bool:
    return a == b or _same_side(_SYNONYMS, a, b) or _same_side(_STATES, a, b)


def opposites(a: str, b: str) -> bool:
    short, long = sorted((a, b), key=len)
    prefix = long.removesuffix(short)
    if prefix in ("un", "non", "non_", "dis") and len(short) >= 4:
        return True
    return (prefix in ("in", "im", "ir", "il") and len(short) >= 5) or _other_side(_STATES, a, b)


def siblings(a: str, b: str) -> bool:
    return _other_side(_SIBLINGS, a, b)
