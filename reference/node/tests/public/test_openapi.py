"""schemathesis against spec/openapi.json, on both listeners."""

from collections import Counter
from typing import Any

import jsonschema_rs
import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, settings
from schemathesis.specs.openapi import checks

from nodes import LOCAL_PORT, ROOT, Node
from visitor import Visitor, name, peer
from world import World, eventually, inside

schema = schemathesis.openapi.from_path(ROOT / "spec/openapi.json")
# MSG-4 answers a list over its limit with 413, and a failure of the node is no rejection.
statuses = ["400", "401", "403", "404", "409", "413"]
schema.config.checks.negative_data_rejection.expected_statuses = statuses
ADDRESS = "2001:db8:40::1"
# The two that are left out expect a 2xx for all that the schema allows, such as a signature that
# does not verify, and a 405 where MSG-2 demands `not_found`.
CHECKS: list[Any] = [
    schemathesis.checks.not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
    checks.negative_data_rejection,
]
VALID = {
    field: jsonschema_rs.validator_for(
        {"$ref": f"#/components/schemas/{kind}", "components": schema.raw_schema["components"]},
        validate_formats=True,
    )
    for field, kind in [("from", "NodeRef"), ("peer", "Peer"), ("to", "Id")]
}


class Target:
    def __init__(self, world: World) -> None:
        world.add_host("fuzzed", [ADDRESS])
        world.add_name("fuzzed.example", [ADDRESS])
        self.node = node = Node(world, "fuzzed", "fuzzed.example")
        node.init("--address", ADDRESS, "--copies", 1, *node.tls()).start()
        eventually("it has joined", lambda: node.fetch("/health") == b"ok\n")
        self.visitor = Visitor(world, "fuzzer.example", "2001:db8:41::1", copies=1)
        self.session = requests.Session()
        self.session.trust_env = False
        self.sent, self.done = Counter[str](), Counter[str]()

    def sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        body = request.body or b""
        assert isinstance(body, bytes | str)
        body = body.encode() if isinstance(body, str) else body
        request.headers.update(self.visitor.sign(str(request.url).split("?")[0], body))
        return request

    def aim(self, body: Any) -> None:
        """Swaps valid but made-up identities for true ones, or no handler would see a request."""
        own = [p["id"] for p in self.node.positions() if p["ring"] == body.get("ring")]
        for field, true in [
            ("from", name(self.visitor.domain)),
            ("peer", peer(self.visitor.domain, self.visitor.address)),
            ("to", own[0] if own else body.get("to")),
        ]:
            if field in body and VALID[field].is_valid(body[field]):
                body[field] = true

    def send(self, case: Any) -> None:
        """A case that leaves out its token or signature is sent without."""
        if "local" in case.operation.tags:
            if str(case.headers.get("Authorization")).startswith("Bearer"):
                token = (self.node.dir / "token").read_text().strip()
                case.headers["Authorization"] = f"Bearer {token}"
            if str(case.query.get("wait_ms")).isdigit() and int(case.query["wait_ms"]) <= 30_000:
                case.query["wait_ms"] = 1
            with inside(self.node.host):
                response = case.call(f"http://127.0.0.1:{LOCAL_PORT}", self.session)
        else:
            if isinstance(case.body, dict):
                self.aim(case.body)
            verify = str(self.node.world.authority)
            sign = self.sign if "Signature" in case.headers else None
            response = case.call(self.node.url, self.session, auth=sign, verify=verify)
        self.sent[case.operation.label] += 1
        self.done[case.operation.label] += response.status_code == 200
        case.validate_response(response, checks=CHECKS)


@pytest.fixture(scope="module")
def target(world: World) -> Target:
    return Target(world)


@schema.parametrize()
@settings(
    max_examples=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
def test_no_answer_departs_from_the_document(target: Target, case: Any) -> None:
    target.send(case)


def test_each_operation_has_also_succeeded(target: Target) -> None:
    """With what no generator would guess: a URI of the node's, and a record that verifies."""
    uri, visitor = f"{target.node.url}/1", target.visitor
    records = {"level": 0, "records": [visitor.post(f"https://{visitor.domain}/1", "a")]}
    selection = {"from": name(visitor.domain), "tag": "a", "since": 0, "limit": 9}
    headers = {"Authorization": "Bearer", "Signature": ""}
    calls: list[tuple[str, str, dict[str, Any]]] = [
        ("POST", "subscribe", {"body": {"tags": ["a"]}}),
        ("POST", "posts", {"body": {"uri": uri, "tags": ["a"]}}),
        ("GET", "posts", {"query": {"uri": uri}}),
        ("POST", "publish", {"body": selection | records}),
        ("POST", "deliver", {"body": selection | records}),
        ("POST", "history", {"body": selection}),
        ("POST", "changes", {"body": selection}),
        ("GET", "history", {"query": {"tag": "a"}}),
        ("POST", "retract", {"body": {"uri": uri}}),
        ("GET", "events", {}),
    ]
    for method, path, given in calls:
        target.send(schema[f"/v1/{path}"][method].Case(headers=dict(headers), **given))
    print(
        f"{target.sent.total()} requests to {len(target.sent)} operations, {target.done.total()} with status 200"
    )
    assert len(target.sent) == len(list(schema.get_all_operations()))
    # These two succeed only within a feed, which the suite's cases `feed/*` set up.
    refused = {label for label in target.sent if not target.done[label]}
    assert refused == {"POST /v1/forward", "POST /v1/missed"}
