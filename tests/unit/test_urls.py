from base64 import b64decode, b64encode
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hookledger_common.urls import InvalidUrl, mask_url, normalise_url, parse_target, url_secrets

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
url_text = st.text(st.characters(min_codepoint=0x21, max_codepoint=0x7E, exclude_characters="#"))


@pytest.mark.parametrize(
    ("typed", "saved"),
    [
        (" HTTP://Us:Pw@Example.COM:80/A%3a?B=#C \n", "http://Us:Pw@example.com:80/A%3a?B=#C"),
        ("example.com", "https://example.com"),
        ("//example.com/x", "https://example.com/x"),
        ("localhost:9000/x", "https://localhost:9000/x"),
        ("user:pw@example.com", "https://user:pw@example.com"),
        ("example.com/?next=http://x", "https://example.com/?next=http://x"),
        ("[FD00::1]:81", "https://[fd00::1]:81"),
        ("http://Faß.example/é", "http://faß.example/é"),
        ("http://10.0.0.1", "http://10.0.0.1"),
    ],
)
def test_only_the_scheme_and_host_are_changed_on_saving(typed, saved):
    assert normalise_url(typed, add_scheme=True) == saved


def test_lower_casing_never_changes_the_host_that_is_dialled():
    typed = "http://example.ΟΔΟΣ/"
    assert parse_target(normalise_url(typed, add_scheme=False)) == parse_target(typed)


@pytest.mark.parametrize("typed", ["example.com/x", "localhost:9000/x"])
def test_missing_scheme_is_refused_unless_it_may_be_added(typed):
    with pytest.raises(InvalidUrl, match="Start it with https://"):
        normalise_url(typed, add_scheme=False)


@pytest.mark.parametrize(
    ("fault", "urls"),
    [
        ("not an HTTP", ["ftp://h/", "file:///x", "mailto:a@b.test", "http:/h/", "https//h/"]),
        ("no host", ["", "http://", "http:///x", "http://u:s3cret@/", "http://:80/"]),
        (
            "port",
            ["h:0/", "h:65536/", "http://h:/", "h:\u0668/", "http://u:s3cret/@h/", "http://::1/"],
        ),
        ("space", ["h/a b", "h/\r\nx: 1", "h/\0", "h\t.test/", "h/\ud800", "h/\u2028"]),
        ("host is", ["a..example/", ".a/", "a%41/", "a\\@b/", "*.a/", "a" * 64 + "/", "\u2603.a/"]),
        ("host is", ["1.2.3.256/", "1.2.3.4.5/", "4294967296/", "a.1/", "[x]/", "[fe80::1%25a]/"]),
    ],
)
def test_malformed_url_is_refused_by_its_fault_without_quoting_it(fault, urls):
    for url in urls:
        with pytest.raises(InvalidUrl, match=fault) as raised:
            normalise_url(f"{url}?token=s3cret", add_scheme=True)
        assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://Example.com", ("https", "example.com", 443, b"/")),
        ("http://h?x#y", ("http", "h", 80, b"/?x")),
        ("http://my_service:81/a@b?", ("http", "my_service", 81, b"/a@b?")),
        ("http://faß.example/", ("http", "xn--fa-hia.example", 80, b"/")),
        ("http://[0:0::1]:81/", ("http", "::1", 81, b"/")),
        ("http://167772161/", ("http", "10.0.0.1", 80, b"/")),
        ("http://012.0x1./", ("http", "10.0.0.1", 80, b"/")),
        ("http://\uff11\uff10\u30021/", ("http", "10.0.0.1", 80, b"/")),
    ],
)
def test_target_is_what_gets_dialled(url, expected):
    target = parse_target(url)
    assert (target.scheme, target.host, target.port, target.request_target) == expected


@pytest.mark.parametrize(
    ("userinfo", "pair"),
    [("u%40x:p%23w", b"u@x:p#w"), ("token", b"token:"), ("a@b:c:d+%ff", b"a@b:c:d+\xff")],
)
def test_credentials_are_decoded_for_basic_auth(userinfo, pair):
    assert b64decode(parse_target(f"http://{userinfo}@h/").credentials) == pair


def test_target_shows_no_secret_when_printed():
    assert repr(parse_target("http://u:p@h/?t=1")) == "Target(scheme='http', host='h', port=80)"


@pytest.mark.parametrize(
    "shown",
    [
        "https://example.com/services/billing/hooks/in",
        "https://***@h:81/a?k=***&k=***&***&***#***",
        "https://hooks.slack.com/services/T01/B02/***",
        "https://hooks.slack.com/triggers/T01/123/***",
        "https://hooks.slack.com/workflows/T01/A02/123/***",
        "https://discord.com/api/webhooks/123/***",
        "http://127.0.0.1:9/api/v10/webhooks/123/***/slack?thread_id=***",
    ],
)
def test_secrets_are_masked_and_the_rest_is_shown(shown):
    url = shown.replace("***", "s3cret")
    assert mask_url(url) == shown
    assert ("s3cret" in url_secrets(url)) == ("***" in shown)


def test_invalid_url_is_secret_as_a_whole():
    url = "http://u:s3/cret@h/"
    assert (mask_url(url), url_secrets(url)) == ("***", (url,))


def test_secrets_come_in_every_form_longest_first():
    secrets = url_secrets("http://u%40x:p%23w@h/path?key=a+b%2F")
    credentials = {"u%40x:p%23w", "u@x:p#w", "u%40x", "u@x", "p%23w", "p#w"}
    basic = b64encode(b"u@x:p#w").decode()
    assert set(secrets) == {*credentials, basic, "a+b%2F", "a+b/", "a b/"}
    assert list(secrets) == sorted(secrets, key=len, reverse=True)


@seeded
@given(url_text)
def test_path_and_query_are_kept_byte_for_byte(rest):
    saved = normalise_url(f"Example.com/{rest}", add_scheme=True)
    assert parse_target(saved).request_target == f"/{rest}".encode()


@seeded
@given(st.text(min_size=1))
def test_any_secret_is_masked_and_listed(secret):
    typed = quote(secret, safe="")
    url = f"https://u:{typed}@h/?key={typed}"
    assert mask_url(url) == "https://***@h/?key=***"
    assert {secret, typed} <= set(url_secrets(url))


@seeded
@given(st.text() | st.text("aA1.:/@[]?#%\\ßΣ-"))
def test_any_text_is_refused_or_saved_in_a_stable_form(text):
    try:
        saved = normalise_url(text, add_scheme=True)
    except InvalidUrl:
        assert mask_url(text) == (text and "***")
    else:
        assert normalise_url(saved, add_scheme=False) == saved


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://a.test/hooks/s3cret", "https://a.test/hooks/***"),
        ("https://a.test/hooks/s3cret/?v=1", "https://a.test/hooks/***/?v=***"),
        ("https://a.test/api/webhooks/1/s3cret/slack", "https://a.test/api/webhooks/1/***/slack"),
        ("https://a.test?s3cret=", "https://a.test?***"),
        ("https://a.test?s3cret==&k=v=", "https://a.test?***&k=***"),
    ],
)
def test_chat_tokens_of_any_shape_and_bare_base64_are_masked(url, shown):
    assert mask_url(url, chat=True) == shown
    assert any("s3cret" in secret for secret in url_secrets(url, chat=True))
