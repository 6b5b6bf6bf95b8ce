"""AWS_MSK_IAM, with one set of credentials for all connections.

kafka-python's own mechanism looks them up afresh for each, on the thread that sends heartbeats,
and fails without a word if there are none.
"""

import os
import re
import threading
from functools import cache
from typing import Any

from kafka.net.sasl import register_sasl_mechanism
from kafka.net.sasl.msk import AwsMskIamClient, SaslMechanismAwsMskIam

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.kafka.probe import ConnectionProblemError

try:
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import Session
except ImportError as missing:
    raise UserError(
        "AWS_MSK_IAM needs the botocore package; install flowshift with its `aws` extra"
    ) from missing

_REGION_IN_HOST = re.compile(r"\.([a-z0-9-]+)\.amazonaws\.com(\.cn)?\.?$")
_lock = threading.Lock()
_session = cache(Session)  # it keeps its credentials, and renews them before they expire


class _Mechanism(SaslMechanismAwsMskIam):  # type: ignore[misc]
    def auth_bytes(self) -> Any:
        try:
            with _lock:
                found, region = _session().get_credentials(), region_of(self.host)
            keys = found and found.get_frozen_credentials()
        except (BotoCoreError, ClientError) as error:
            raise ConnectionProblemError(f"the AWS credentials cannot be had: {error}") from error
        if not keys:
            raise ConnectionProblemError(
                "AWS_MSK_IAM found no credentials in the environment, the AWS files or a role",
                is_lasting=True,
            )
        signer = AwsMskIamClient(self.host, keys.access_key, keys.secret_key, region, keys.token)
        return signer.first_message()


def region_of(host: str) -> str:
    """A login is signed for the cluster's region, which need not be this machine's."""
    if named := _REGION_IN_HOST.search(host):
        return named[1]
    if region := os.environ.get("AWS_REGION") or _session().get_config_variable("region"):
        return str(region)
    raise ConnectionProblemError(f"{host} names no AWS region; set AWS_REGION", is_lasting=True)


def register() -> None:
    register_sasl_mechanism("AWS_MSK_IAM", _Mechanism, overwrite=True)
