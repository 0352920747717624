"""The same verbs, with the same results, on a database and through a server, awaited or not."""


def test_smoke(server):
    admin, a, b = server.client("admin"), server.client("a"), server.client("b")
    admin.open("x/y?", ["a", "b"])
    a.attest("x/y?", {"up": True})
    b.attest("x/y?", {"up": True})
    assert a.status("x/y?").claim == {"up": True}
    with a.gate("x/y?", action="go", policy="majority"):
        pass
    assert [s.event for s in a.events()] == ["x/y?"]
    assert admin.verify().to_json()
    assert admin.key()
