"""Words for a request that got no reply. They never hold its address, which may be a password."""

import logging
import ssl

from flowshift.streamer.common.tls import distrust

logging.getLogger("httpx").setLevel(logging.WARNING)  # it logs each address that it calls


def describe_failure(error: Exception, ca_setting: str) -> str:
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"its certificate {distrust(cause, ca_setting)}"
        cause = cause.__cause__ or cause.__context__
    return f"{type(error).__name__}: {error}"
