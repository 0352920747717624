"""Schemathesis holds the server to its own OpenAPI document."""

import pytest
from hypothesis import HealthCheck, Phase, given, settings

from tests.http.calling import call
from tests.support import LONG, TICK, absent


@pytest.mark.slow
def test_every_operation_answers_as_documented(ledger, server, monkeypatch, tmp_path):
    try:
        import schemathesis
        from schemathesis.specs.openapi import checks
    except ImportError:
        absent("schemathesis is not installed")
    monkeypatch.chdir(tmp_path)  # where it keeps its own files
    ledger.open("e", ["a", "b"])
    ledger.attest("e", {"state": "up"}, by="a")
    ledger.attest("e", {"state": "up"}, by="b")
    ledger.authorise("e", action="go", policy="majority", when="state == 'up'", by="a")
    ledger.open("halted", ["a", "b"], deadline=TICK)
    server.service.head.closing = True  # so that waits and streams end at once

    document = call(server, "openapi.json").json
    assert all("422" not in o["responses"] for p in document["paths"].values() for o in p.values())
    schema = schemathesis.openapi.from_dict(document)
    headers = {"Authorization": f"Bearer {ledger.token()}"}
    conformance = [
        schemathesis.checks.not_a_server_error,
        checks.status_code_conformance,
        checks.content_type_conformance,
        checks.response_schema_conformance,
    ]
    modes, answered = schemathesis.GenerationMode, set()
    for operation in (each.ok() for each in schema.get_all_operations()):
        cases = operation.as_strategy() | operation.as_strategy(generation_mode=modes.NEGATIVE)

        @settings(
            max_examples=200 if LONG else 8,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(cases)
        def conforms(case):
            response = case.call_and_validate(server.url, headers=headers, checks=conformance)
            answered.add(response.status_code)

        conforms()
        if "event" in [each.name for each in operation.query]:  # no generator would guess its id
            case = operation.Case(query={"event": "e"})
            case.call_and_validate(server.url, headers=headers, checks=conformance)
    assert {200, 400, 404} <= answered
