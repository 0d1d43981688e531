"""Keep credentials out of everything that is displayed, stored or sent to a model."""

import base64
import hmac
import json
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, unquote_plus

from react_agent.utils import paths

_SECRET_VARIABLES = (
    *("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "REACT_AGENT_API_KEY", "REACT_AGENT_SERVE_KEY"),
    *("WOLFRAM_ALPHA_APPID", "HF_TOKEN"),
)
_SECRET_NAME = re.compile(
    r"""(?: (?:key|secret|pass(?:word|wd|phrase)|credential|cookie)s? | token | authorization
          | (?<![a-z])(?:auth|pass|pwd?|pat|sig|signature|appid|session) | ^code )
        (?![a-z]) (?!.*(?:url|uri|file|path|dir|mode|type)$)""",
    re.IGNORECASE | re.VERBOSE,
)
_ALPHANUMERIC_RUN = re.compile(r"[A-Za-z0-9]{16,}")
# The first alternative accepts a password with an unescaped "/", "?" or "#".
_URL = re.compile(
    r"""(?P<scheme>[a-z][a-z0-9+.-]*://)
        (?: (?P<userinfo> [^/?\#:@\[]*:(?!\d*(?:[/?\#]|$))[^@]*(?:@[^/?\#]*)? | [^/?\#]* ) @ )?
        (?P<location>[^?\#]*) (?:\?(?P<query>[^\#]*))?""",
    re.IGNORECASE | re.VERBOSE,
)
_CREDENTIAL_PREFIX = (
    r"""(?i:(?:key|token|secret|password)\\?["']? ?[=:] ?\\?["']?|bearer )|:(?=[^\s@]{1,40}@)"""
)
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_MASK_KEY_BYTES = 32
_known: set[str] = set()
_mask_keys: dict[Path, bytes] = {}


def strip_credentials(url: str) -> str:
    """Return `url` without userinfo, query and fragment. Any other text is returned unchanged."""
    match = _URL.match(url.strip())
    return match["scheme"] + match["location"] if match else url


def is_secret(name: str, value: str) -> bool:
    """Whether a variable, header or query parameter holds a credential, by its name or value."""
    if os.path.isabs(value) and os.path.exists(value):  # noqa: PTH110, PTH117
        return False
    runs = _ALPHANUMERIC_RUN.findall(strip_credentials(value))
    return bool(_SECRET_NAME.search(name)) or any(map(_has_letters_and_digits, runs))


def register_secret(secret: str) -> None:
    """Register a value that is known to be a credential."""
    _known.add(secret.strip())


def register_named_secrets(values: Mapping[str, str]) -> None:
    """Register the credentials among environment variables, headers or query parameters."""
    for name, value in values.items():
        register_url_secrets(value)
        if is_secret(name, value):
            has_scheme = "authorization" in name.lower() or value.lower().startswith("bearer ")
            register_secret(value.split(maxsplit=1)[-1] if has_scheme and value.strip() else value)


def register_url_secrets(url: str) -> None:
    """Register the password and secret query parameters of `url`. Other text is ignored."""
    if not (match := _URL.match(url.strip())):
        return
    if match["userinfo"]:
        user, _, password = match["userinfo"].partition(":")
        basic_auth = f"{unquote(user)}:{unquote(password)}".encode(errors="replace")
        secret = password or user  # a token is often passed as the user name
        _known.update((secret, unquote(secret), base64.b64encode(basic_auth).decode()))
    for parameter in (match["query"] or "").split("&"):
        name, _, value = parameter.partition("=")
        if is_secret(name, value):
            _known.update((value, unquote_plus(value)))


def redact_secrets(text: str) -> str:
    return _replace_secrets(text, lambda secret: "[key]")


def redact_json(text: str) -> str:
    """Redact only the strings, so that JSON stays valid when a key is all digits."""
    if redact_secrets(text) == text:
        return text
    return _JSON_STRING.sub(lambda string: redact_secrets(string[0]), text)


def mask_secrets(text: str) -> str:
    """Replace each secret by its own placeholder, which `unmask_secrets` reverses."""
    return _replace_secrets(text, _make_placeholder)


def unmask_secrets(value: Any) -> Any:
    """Replace each placeholder in a string, or in the strings of a JSON value, by its secret."""
    if isinstance(value, dict):
        return {key: unmask_secrets(item) for key, item in value.items()}
    if isinstance(value, list):
        return [unmask_secrets(item) for item in value]
    if isinstance(value, str) and "[key:" in value:
        path = paths.get_mask_key_path()
        if path in _mask_keys or path.exists():  # otherwise nothing was ever masked
            for secret in _get_secrets():
                value = value.replace(_make_placeholder(secret), secret)
    return value


def _replace_secrets(text: str, make_replacement: Callable[[str], str]) -> str:
    for secret in _get_secrets():
        if secret in text and re.search(pattern := _build_pattern(secret), text):
            text = re.sub(pattern, rf"\1{make_replacement(secret)}", text)
    return text


def _build_pattern(secret: str) -> str:
    """Return a pattern for `secret`, whose group 1 is the preceding context to keep.

    A short value may also be ordinary text ("ollama", "none", "1234"), so it needs context.
    """
    literal = re.escape(secret)
    if len(secret) >= (8 if any(map(str.isdigit, secret)) else 12):
        return f"(){literal}"
    if len(secret) >= 4 and re.search(r"[^\W\d]", secret) and re.search(r"[^A-Za-z -]", secret):
        return rf"(\\[nrt]|(?<!\w)){literal}(?!\w)"
    return rf"({_CREDENTIAL_PREFIX}){literal}(?!\w)"


def _get_secrets() -> list[str]:
    variables = (os.environ.get(name, "").strip() for name in _SECRET_VARIABLES)
    return _list_encodings(frozenset((*_known, *variables)))


@lru_cache(maxsize=1)
def _list_encodings(secrets: frozenset[str]) -> list[str]:
    """Return each secret as it is, percent-encoded and JSON-escaped, longest first."""
    encodings = {*secrets, *(quote(secret, safe="", errors="replace") for secret in secrets)}
    for ensure_ascii in (True, False):
        encodings |= {json.dumps(secret, ensure_ascii=ensure_ascii)[1:-1] for secret in secrets}
    return sorted(encodings - {""}, key=lambda secret: (-len(secret), secret))


def _has_letters_and_digits(text: str) -> bool:
    return not (text.isalpha() or text.isdigit())


def _make_placeholder(secret: str) -> str:
    """The digest is keyed, so that a server cannot test guesses of `secret` against it."""
    mask_key = _load_mask_key(paths.get_mask_key_path())
    digest = hmac.digest(mask_key, secret.encode(errors="replace"), "sha256")
    return f"[key:{digest.hex()[:6]}]"


def _load_mask_key(path: Path) -> bytes:
    """Return the key at `path`, creating it on first use, or a per-process key if that fails."""
    if path not in _mask_keys:
        mask_key = os.urandom(_MASK_KEY_BYTES)
        with suppress(OSError):
            _create_private_file(path, mask_key)
        with suppress(OSError):
            if len(stored_key := path.read_bytes()) == _MASK_KEY_BYTES:
                mask_key = stored_key
        _mask_keys.setdefault(path, mask_key)
    return _mask_keys[path]


def _create_private_file(path: Path, content: bytes) -> None:
    """Create `path` atomically with mode 0600, or raise FileExistsError."""
    import tempfile

    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(buffering=0, dir=path.parent, prefix=path.name) as file:
        file.write(content)
        path.hardlink_to(file.name)
