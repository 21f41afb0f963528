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
    ],
    "phone": [
        "«+1 (415) 555-2671», «+14155552671» or «(555) 123-4567»",
        "«415-555-2671» «415.555.2671» «1-800-555-0199»x12",
        "«+44 20 7946 0958» 24 hours a day",
        "«+33 6 12 34 56 78». «+91 98765 43210». «+49 30 901820»",
        "«020 7946 0958», «07700 900123», «(02) 9876 5432»",
        "My phone number is «4155552671». Tel: «06 12 34 56 78». Call me at «555-2671»",
    ],
    "card": [
        "«4111 1111 1111 1111» 123, «5555-5555-5555-4444» 12/27",
        "«378282246310005» and «3782 822463 10005».",
        "2027 «4242 4242 4242 4242»",
        "«4242424242424242»|12|2027",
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
    ],
}
LEFT = [
    "2027-01-08 11:23:39, 08.01.2027, 01-08-2027 1030, 2027-01-08T11:23:39.123456+05:30",
    "1799407419 1799407419123 1799407419123456 20270108112339",
    "$1,234,567.89, 1 234 567 890 €, 415.55, +12.3456789, +37.7749295 -122.4194155",
    "0.4111111111111111, 4111111111111112, 2^53 = 9007199254740992, 3+14155552671",
    "100 200 3000, 415 - 555 - 2671, 123-45-6789, 02134-1234, 978-0-306-40615-7",
    "order 112-4155552-6712345, ORD-415-555-2671, credit_card_4111111111111111, #4242424242424242",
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
