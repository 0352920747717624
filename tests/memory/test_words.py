import pytest

from cowitness.memory.words import query_words, words


def finds(query, text):
    return set(query_words(query)) <= set(words(text)) and bool(query_words(query))


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        ("LAUNCHING", "launches"),
        ("zurich", "Zürich"),
        ("Zu\u0308rich", "Zürich"),
        ("Istanbul", "İstanbul"),
        ("DIYARBAKIR", "Diyarbakır"),
        ("lodz", "Łódź"),
        ("tromso", "Tromsø"),
        ("da nang", "Đà Nẵng"),
        ("strasse", "Straße"),
        ("oeuvre", "œuvre"),
        ("hawaii", "Hawai\u02bbi"),
        ("ΟΔΟΣ", "οδός"),
        ("ωδη", "ᾠδή"),
        ("елка", "ёлка"),
        ("можно", "мо\u0301жно"),
        ("שלום", "שָׁלוֹם"),
        ("احمد", "أَحْمَد"),
        ("كتاب", "کتـــاب"),
        ("123", "١٢٣"),
        ("कलम", "क़लम"),
        ("ガス", "ｶﾞｽ"),
        ("cooperate", "co\u00adoperate"),
        ("acme", "ACME™"),
        ("F#", "F♯"),
    ],
)
def test_spellings_of_one_word_find_each_other(typed, written):
    assert finds(typed, written) and finds(written, typed)


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("IT", "Ask IT."),
        ("it", "Ask IT."),
        ("WHO", "THE WHO SAYS SO TODAY"),
        ("user", "Call getUserById()."),
        ("getuserbyid", "Call getUserById()."),
        ("server", "HTTPServer"),
        ("http", "HTTPServer"),
        ("url", "parseURLsFast"),
        ("decode", "utf8Decode"),
        ("uber", "zeigeÜberBlick"),
        ("c++", "We use C++17."),
        ("C#", "Ported to C#."),
        ("C#", "C#10"),
        ("C", "C/C++"),
        ("C++", "C/C++"),
        ("disney", "Disney+"),
        ("12", "issue#12"),
        ("db", "db-1"),
        ("東京", "会議は東京で開かれます"),
        ("서울", "서울에서"),
        ("ລາວ", "ພາສາລາວ"),
        ("बैठक", "कल बैठक है"),
    ],
)
def test_names_and_their_parts_are_found(query, text):
    assert finds(query, text)


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("IT", "It is late, so fix it."),
        ("C", "C++ and C#"),
        ("C++", "C and C#"),
        ("C#", "C and C++"),
        ("A+", "A-"),
        ("C", "a3f9c2e1"),
        ("कल", "काल"),
        ("カ", "ガ"),
        ("ป่า", "ป้า"),
    ],
)
def test_different_words_stay_apart(query, text):
    assert not finds(query, text)


def test_recall_goes_by_those_words(memory):
    texts = {"zurich": "In Zürich.", "IT": "Ask IT.", "C": "It is C.", "C++": "It is C++."}
    texts |= {"db-1": "Host db-1 is slow.", "user": "Call getUser."}
    for text in [*texts.values(), "Host db-2 is busy for 1 day."]:
        memory.add(text, room="pilot", by="alice")

    for query, text in texts.items():
        assert memory.recall(query, limit=1).memories[0].text == text
    for query in ('"; DROP TABLE x --', "the of", "\0", "%*", "\u0301"):
        assert memory.recall(query).memories == []
