"""What each kind takes out, and what it leaves. The keys are generated, and open nothing."""

import random
import string

import pytest

from judgelib.redaction.redactor import Found, redactor_for

ALL = ("card", "email", "phone", "secret")


def redact(text, rules=ALL):
    return redactor_for(rules).value(text, Found())


def noise(length, letters=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(letters, k=length))


def block(kind, end=True):
    lines = [f"-----BEGIN {kind}-----", noise(64), noise(63) + "/"]
    return "\n".join(lines + ["Ab==", f"-----END {kind}-----"] * end)


# What is found is between « and ».
FOUND = {
    "email": [
        "Write to «jane.doe+news@mail.example.co.uk».",
        "<«JANE@EXAMPLE.COM»>, '«sean.o'neil@example.ie»'",
        "«josé@müller.de» 请联系«li@example.cn»谢谢",
        "https://example.com/?to=«jane%40example.com»&x=1",
        "users/«jane.doe@example.com».json **«jane@example.com»**",
    ],
    "phone": [
        "«+1 (415) 555-2671», «+14155552671» or «(555) 123-4567»",
        "«415-555-2671» «415.555.2671» «1-800-555-0199»x12",
        "«+44 20 7946 0958» 24 hours a day",
        "«+33 6 12 34 56 78». «+91 98765 43210». «+49 30 901820»",
        "«020 7946 0958», «07700 900123», «(02) 9876 5432»",
        "My phone number is «4155552671». Tel: «06 12 34 56 78». Call me at «555-2671»",
        "**«415-555-2671»** *«+1 415 555 2671»* _«415-555-2671»_ `«415-555-2671»` #«415-555-2671»",
        "**Phone:** «4155552671», **Phone**: **«4155552671»** | Mobile | «4155552671» |",
        "Jo,94110,«415-555-2671»,«415-555-2672» 7,«+14155552671»,«+14155552672»",
        "«415\u2013555\u20132671» «415\u2011555\u20112671» «+44\u202f20\u202f7946\u202f0958»",
        "?to=«%2B14155552671»&q=call%20«415-555-2671»%20now Tel-«415-555-2671»",
        '{"phones":["«4155552671»","«4155552672»"]} Phones: «4155552671», «4155552672»',
        '{"phone": {"id": 12345678, "number": "«4155552671»"}} <phone>«4155552671»</phone>',
        "phoneNumbers: [{'type': 'home', 'number': '«4155552671»'}, {'number': '«4155552672»'}]",
        "phones:\n  - «4155552671»\n  - '«4155552672»'\norder: 4155552673",
        "**Phones:**\r\n  - «4155552671»\r\n  - «4155552672»",
        "phone:\n  id: 12345678\n  number: «4155552671»",
    ],
    "card": [
        "«4111 1111 1111 1111» 123, «5555-5555-5555-4444» 12/27",
        "«378282246310005» and «3782 822463 10005».",
        "2027 «4242 4242 4242 4242»",
        "«4242424242424242»|12|2027",
        "**«4111 1111 1111 1111»** __«4111111111111111»__ card #«4111111111111111»",
        "17,«4111111111111111»,12/27 ids[«4111111111111111»,«4012888888881881»]",
        "?q=card%20«4111111111111111»&n=«4111+1111+1111+1111»",
    ],
    "secret": [
        f"«sk-{noise(48)}» «sk-proj-{noise(40)}_{noise(80)}» «sk-ant-api03-{noise(93)}AA»",
        f"«AKIA{noise(16, string.ascii_uppercase)}» aws_secret_access_key = «{noise(39)}/»",
        f"«ghp_{noise(36)}» «github_pat_{noise(22)}_{noise(59)}» «hf_{noise(34)}»",
        f"?key=«AIza{noise(35)}»&q=1 «ya29.{noise(60)}».",
        f"«xoxb-{noise(12, string.digits)}-{noise(24)}» «sk_live_{noise(24)}»",
        f"«eyJ{noise(20)}.eyJ{noise(40)}.{noise(43)}»",
        f"«{block('RSA PRIVATE KEY')}»\nIs that right?",
        f"«{block('OPENSSH PRIVATE KEY', end=False)}»\nand so on",
        f"curl -H 'Authorization: Bearer «{noise(32)}»' -H 'Authorization: Basic «{noise(20)}»'",
        "postgres://app:«s3cr@t»@db:5432/app redis://:«hunter»@cache",
        "password: «$ecret99» pwd='«Theater1»'",
        "DB_PASSWORD=«hunter» password: «Tr0ub4dor» My password is «hunter2».",
        "connect(password='«swordfish»') Server=db;Password=«swordfish»;",
        f'api_key = "«{noise(32, "0123456789abcdef")}»" X-Api-Key: «{noise(24)}»',
        "**Password:** «hunter2!x» **Password**: `«hunter»` Your password is **«hunter2»**.",
        f"**API key:** «{noise(22)}» | `token` | «{noise(22)}» | **token: «{noise(22)}»**",
        f'"aws_secret_access_key": "«/{noise(20)}/{noise(18)}»" api_key: «a8F3k29xQ7Lmz»',
        '["password": "«my_dog_Rex99!»", "password": "«the-Rain42!x»", "pwd": "«/Xk29sPq1!z»"',
        "password: «Tr0ub4dor&3xyzzy», password=«ab;Cd93!kQ» (password: «john_smith84»)",
        "?password=«hunter2»&user=jo&api_key=«a8F3k29xQ7»&x=1 postgres://app:«/p4ss»@db/x",
        f"SECRET_KEY_BASE=«{noise(64)}» API_KEY_2=«{noise(24)}» SMTP_PASS=«hunter»",
        f"SECRET_KEY = '«a$9#k(2!x_{noise(20)}»' session_token=«{noise(900)}»",
        f'{{"tokens": ["«{noise(24)}»", "«{noise(25)}»"], "password": {{"new": "«swordfish»"}}}}',
        f"**API key:**\n```\n«{noise(24)}»\n```\nPassword:\n«hunter2»\nThanks",
        f"<password>«hunter2»</password> --password «hunter2» --token «{noise(24)}»",
        f"Cookie: session=«{noise(24)}; theme=dark»\nAccept: */*",
    ],
}
LEFT = [
    "2027-01-08 11:23:39, 08.01.2027, 01-08-2027 1030, 2027-01-08T11:23:39.123456+05:30",
    "1799407419 1799407419123 1799407419123456 20270108112339",
    "$1,234,567.89, 1 234 567 890 €, 415.55, +12.3456789, +37.7749295 -122.4194155",
    "0.4111111111111111, 4111111111111112, 2^53 = 9007199254740992, 3+14155552671",
    "100 200 3000, 415 - 555 - 2671, 123-45-6789, 02134-1234, 978-0-306-40615-7",
    "order 112-4155552-6712345, ORD-415-555-2671, credit_card_4111111111111111",
    "192.168.100.1234 v10.200.300.4000 +2024-01-15 10:30",
    "41111111-1111-4111-8111-411111111111 da39a3ee5e6b4b0d3255bfef95601890afd80709",
    f"call_{noise(24)} toolu_01{noise(22)} chatcmpl-{noise(29)} pk_live_{noise(24)}",
    "react@18.2.0 icon@2x.png git@github.com:a/b.git a@b.transpose() @app.route x@w.T",
    "password = get_password(); password: str; password=password; password = self.password1",
    'api_key=os.environ["OPENAI_API_KEY"], api_key="YOUR_API_KEY_GOES_HERE", token = "hello"',
    'password="${DB_PASSWORD}" password: "<password>" password="********" PWD=/home/user1',
    '{"password": "Password is required", "max_tokens": 4096, "token": "unbelievable"}',
    f'{{"next_page_token": "{noise(30)}"}} Bearer YOUR_ACCESS_TOKEN_HERE',
    '{"Enter password:":true,"a":["password=",12345,"x"]} PASSWORD=$DB_PASS',
    "The password is incorrect! The secret is well-known-to-everybody. bearer responsibilities",
    "https://example.com:8080/a@b postgres://user:password@localhost risk-adjusted-return-2027",
    "sk-fading-circle-spinner-large token = tokenizer.convert_ids_to_tokens2(ids)",
    "3*4111111111111111 2**4111111111111111 1,234,567,890 4111111111111111% logo@2x.min.js",
    "password: /run/secrets/db1 PWD=/app1 password='my_password' api_key='my-api-key-here'",
    "| Password | 8-20 characters | password | varchar(255) | mongodb://u:<password>@host1",
    "if password:\n    hash1 = sha256(password)\nPassword:\n- 12345 is too weak",
    '{"password": {"type": "string", "minLength": 12345}, "tokens": ["un", "believ4ble"]}',
    'token_url: https://a1.example/x "token": "https://a1.example/x" max_tokens: 128000000000',
    '{"phone": {"id": 12345678}, "cells": [1234567], "secret_name": "a8F3k29xQ7Lm"}',
    "It begins with -----BEGIN PRIVATE KEY----- and goes on.",
]


@pytest.mark.parametrize(("kind", "marked"), [(k, text) for k in FOUND for text in FOUND[k]])
def test_a_kind_takes_out_its_matches_and_nothing_beside_them(kind, marked):
    parts = marked.replace("»", "«").split("«")
    expected = "".join(f"[{kind}]" if n % 2 else part for n, part in enumerate(parts))
    assert redact("".join(parts), (kind,)) == expected


@pytest.mark.parametrize("text", LEFT)
def test_dates_prices_ids_maths_and_code_stay(text):
    assert redact(text) == text
