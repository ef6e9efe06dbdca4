import dataclasses
from typing import Annotated

import pytest
from pydantic import BaseModel, SecretStr

from toolq import Sensitive
from toolq.contract.secrets import MASK, Secrets, is_secret_name
from toolq.contract.values import Flattener, NotJson
from toolq.store.address import masked


@pytest.mark.parametrize(
    "name",
    [
        "password",
        "db_password",
        "X-Api-Key",
        "accessToken",
        "Authorization",
        "client_secret",
        "密码",
    ],
)
def test_the_usual_names_are_secret(name):
    assert is_secret_name(name)


@pytest.mark.parametrize("name", ["max_tokens", "key", "shipping", "author", "secretary", "spin"])
def test_their_neighbours_are_not(name):
    assert not is_secret_name(name)


def test_a_secret_is_found_however_it_is_quoted():
    secret = 'p@ss "wörd"\\'
    text = f"{secret} {secret!r} p%40ss%20%22w%C3%B6rd%22%5C"
    assert Secrets([secret]).scrub(text) == f"{MASK} '{MASK}' {MASK}"
    assert Secrets(["Bearer abcdef"]).scrub({"seen": "token abcdef"}) == {"seen": f"token {MASK}"}


class Card(BaseModel):
    number: SecretStr


@dataclasses.dataclass
class Wallet:
    cards: list[Card]
    pin: Annotated[int, Sensitive]


def test_declared_secrets_are_hidden_or_revealed_at_any_depth():
    value = {"wallet": Wallet([Card(number="4242")], 1234), "loose": SecretStr("s3cret")}
    learnt = Secrets()
    assert Flattener(64, hide_in=learnt).flatten(value) == {
        "wallet": {"cards": [{"number": MASK}], "pin": MASK},
        "loose": MASK,
    }
    assert learnt.values == {"4242", "1234", "s3cret"}
    assert Flattener(64, hide_in=None).flatten(value) == {
        "wallet": {"cards": [{"number": "4242"}], "pin": 1234},
        "loose": "s3cret",
    }


def test_data_that_json_would_garble_is_refused():
    loop = []
    loop.append(loop)
    for value in (loop, {1: "a", "1": "b"}, {(1, 2): 3}, b"bytes", {1}, iter([])):
        with pytest.raises(NotJson):
            Flattener(64, hide_in=None).flatten(value)


@pytest.mark.parametrize(
    "url",
    [
        "redis://:hunter22@host:6379/0",
        "rediss://ann:hunter22@host",
        "redis://ann:hun@ter22/#@host",
        "unix:///socket?db=1&password=hunter22",
        "redis+sentinel://a:1,b:2/main?sentinel_password=hunter22",
        "hunter22@host",
    ],
)
def test_a_redis_url_is_shown_without_its_password(url):
    assert "ter22" not in masked(url)
