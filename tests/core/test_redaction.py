"""Credentials never reach a variant's name."""

import pytest

from evalforge_core.redaction import is_secret_name, public_name

KEY = "A1b2C3d4E5f6G7h8I9j0K1l2"


@pytest.mark.parametrize(
    ("name", "public"),
    [
        ("https://llm.invalid/v1?key=SECRET", "https://llm.invalid/v1?key=***"),
        ("https://llm.invalid?k=SECRET&model=small", "https://llm.invalid?k=***&model=small"),
        ("https://llm.invalid/v1?SECRET#SECRET", "https://llm.invalid/v1?***#***"),
        ("llm.invalid/v1?code=SECRET / short", "llm.invalid/v1?code=*** / short"),
        ("https://me:SEC@RET@llm.invalid/v1", "https://llm.invalid/v1"),
        ("https://me:SEC/RET@llm.invalid/v1", "https://llm.invalid/v1"),
        ("https://SECRET@llm.invalid", "https://llm.invalid"),
        ("me:SECRET@llm.invalid:8000/v1", "llm.invalid:8000/v1"),
        (f"https://llm.invalid/hook/{KEY}/chat", "https://llm.invalid/hook/***/chat"),
        ("model=small,api_key=SECRET,max_tokens=9", "model=small,api_key=***,max_tokens=9"),
        ('{"model": "small", "apiKey": "SECRET"}', '{"model": "small", "apiKey": "***"}'),
        ("small Authorization: Bearer SECRET", "small Authorization: ***"),
        ("run --api-key SECRET --model small", "run --api-key *** --model small"),
        (f"small (sk-proj-{KEY})", "small (***)"),
    ],
)
def test_public_name_with_credential_masks_it(name, public):
    assert public_name(name) == public == public_name(public)


@pytest.mark.parametrize(
    "name",
    [
        "openai:gpt-4o-2024-08-06 / prompt 0a1b2c3d",
        "vertex:claude-3-5-sonnet@20240620",
        "vertex:claude-sonnet@v1.2",
        "cloudflare-ai:chat:@cf/meta/llama-3-8b-instruct",
        "https://llm.invalid/run/@cf/meta/llama-3",
        "https://llm.invalid/models/small@2024",
        "hf-internal-testing/tiny-random-GPT2LMHeadModel",
        "ollama:llama3.1:8b / Auth: v2",
        "https://llm.invalid/deployments/gpt-4o?api-version=2024-10-21",
        "support-bot / Is this right?",
    ],
)
def test_public_name_without_credential_is_unchanged(name):
    assert public_name(name) == name


def test_is_secret_name_matches_only_credential_names():
    secret = ["password", "DB_PASSWORD", "apiKey", "APIKEY", "access_token", "client-secret"]
    plain = ["topic", "author", "keyword", "passed", "max_tokens", "monkey"]
    assert list(filter(is_secret_name, secret + plain)) == secret


def test_variants_differing_only_in_key_remain_distinct(scripted):
    run = scripted({"case": "q", "variant": f"https://llm.invalid?key=SECRET{n}"} for n in (1, 2))
    assert len(run.cases.variants) == 2
    assert "SECRET" not in run.to_json()
