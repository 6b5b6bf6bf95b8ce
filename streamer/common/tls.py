"""Which servers to trust, why one is not, and what to do about it."""

import ssl
from pathlib import Path

from pydantic import SecretStr

# OpenSSL's codes for the checks of RFC 5280 that Python makes from 3.13 on.
_NO_KEY_USAGE = 92
_OTHER_STRICT_CHECKS = range(78, 95)
_WRONG_NAME = (62, 64)
_OUT_OF_DATE = (9, 10)


def client_context(
    ca_file: Path | None, certificate: Path | None, key: Path | None, password: SecretStr | None
) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=ca_file)
    if certificate:
        # An empty password keeps OpenSSL from asking for one at the terminal.
        context.load_cert_chain(certificate, key, password.get_secret_value() if password else "")
    return context


def distrust(error: ssl.SSLCertVerificationError, setting: str) -> str:
    """`setting` is the one that names the certificates to trust."""
    if error.verify_code == _NO_KEY_USAGE:
        remedy = (
            "Python 3.13 and later require that extension. Issue the authority's certificate "
            "again, with the same key and name and with keyUsage=critical,keyCertSign,cRLSign, "
            f"and put it in {setting}; the server's own certificate can stay"
        )
    elif error.verify_code in _OTHER_STRICT_CHECKS:
        remedy = "Python 3.13 and later hold certificates to RFC 5280, so have it issued again"
    elif error.verify_code in _WRONG_NAME:
        remedy = "use a name that the certificate lists"
    elif error.verify_code in _OUT_OF_DATE:
        remedy = "renew it, or check this machine's clock"
    else:
        remedy = f"check {setting}"
    return f"is not trusted; {remedy} ({error.verify_message})"
