"""Connects and logs in step by step, to learn which step fails.

kafka-python's clients cannot tell: they try again until time runs out, and drop a broker's reason
if its hang-up comes with it.
"""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from typing import Any

from kafka import errors
from kafka.cluster import collect_hosts
from kafka.net.sasl import get_sasl_mechanism
from kafka.protocol.broker_version_data import BrokerVersionData
from kafka.protocol.metadata import ApiVersionsRequest, MetadataRequest
from kafka.protocol.parser import KafkaProtocol
from kafka.protocol.sasl import SaslAuthenticateRequest, SaslHandshakeRequest

from flowshift.streamer.common.tls import distrust
from flowshift.streamer.kafka.settings import KafkaSettings

_TIMEOUT_SECONDS = 5.0
_ABOUT_OUR_CERTIFICATE = ("CERTIFICATE", "UNKNOWN_CA")  # in the names of TLS alerts


class ConnectionProblemError(errors.KafkaConnectionError):  # type: ignore[misc]
    """Its text is for the user. A client that meets one tries again, as after any lost socket."""

    def __init__(self, message: str, *, is_lasting: bool = False) -> None:
        super().__init__(message)
        self.is_lasting = is_lasting  # only a change of settings or rights can help

    def __str__(self) -> str:
        return str(self.args[0])


def probe(settings: KafkaSettings) -> ConnectionProblemError | None:
    """Nothing if one of the brokers lets us in. Raises OSError for a bad certificate file."""
    options = settings.client_options()
    hosts = collect_hosts(options["bootstrap_servers"], randomize=False)
    pool = ThreadPoolExecutor(len(hosts), "probe")
    tries = [pool.submit(_Probe(settings, options, host, port).run) for host, port, _ in hosts]
    pool.shutdown(wait=False)
    if any(each.result() is None for each in as_completed(tries)):
        return None
    problems = [problem for each in tries if (problem := each.result())]
    return max(problems, key=lambda problem: problem.is_lasting)


class _Probe:
    def __init__(
        self, settings: KafkaSettings, options: dict[str, Any], host: str, port: int
    ) -> None:
        self._settings, self._options, self._host, self._port = settings, options, host, port
        self._kafka = f"Kafka at {host}:{port}"
        self._protocol = KafkaProtocol(client_id="flowshift", receive_message_max_bytes=1 << 20)
        self._versions: Any = None

    def run(self) -> ConnectionProblemError | None:
        speaks = f"that its listener speaks {self._settings.security_protocol}"
        what, advice = f"cannot reach {self._kafka}", f"check bootstrap_servers, and {speaks}"
        try:
            with ExitStack() as stack:
                self._open(stack)
                self._learn_versions()
                what, advice = f"{self._kafka} answers, but then fails", f"check {speaks}"
                if self._options["sasl_mechanism"]:
                    self._log_in()
                self._ask(MetadataRequest(topics=[], allow_auto_topic_creation=False))
        except ConnectionProblemError as problem:
            return problem
        except ssl.SSLCertVerificationError as error:
            return _lasting(f"the certificate of {self._kafka} {distrust(error, 'ssl_ca_file')}")
        except errors.IncompatibleBrokerVersion as error:
            return _lasting(f"{self._kafka} is too old, or is a controller and no broker ({error})")
        except (OSError, ValueError, errors.KafkaError) as error:
            alert = (getattr(error, "reason", None) or "").partition("_ALERT_")[2]
            if any(word in alert for word in _ABOUT_OUR_CERTIFICATE):
                return _lasting(
                    f"{self._kafka} wants a client certificate that it trusts ({alert.lower()}); "
                    "check ssl_certificate_file"
                )
            return ConnectionProblemError(f"{what} ({error}); {advice}")
        return None

    def _open(self, stack: ExitStack) -> None:
        address = self._host, self._port
        self._socket = stack.enter_context(socket.create_connection(address, _TIMEOUT_SECONDS))
        if context := self._options["ssl_context"]:
            wrapped = context.wrap_socket(self._socket, server_hostname=self._host.rstrip("."))
            self._socket = stack.enter_context(wrapped)

    def _learn_versions(self) -> None:
        listed = self._ask(ApiVersionsRequest(version=0)).api_keys
        ranges = {api.api_key: (api.min_version, api.max_version) for api in listed}
        self._versions = BrokerVersionData(api_versions=ranges)

    def _log_in(self) -> None:
        name = self._options["sasl_mechanism"]
        greeting = self._ask(SaslHandshakeRequest(mechanism=name))
        if greeting.error_code:
            offered = ", ".join(greeting.mechanisms) or "no login"
            raise _lasting(
                f"{self._kafka} does not take {name}, but {offered}; check sasl_mechanism and "
                "security_protocol"
            )
        mechanism = get_sasl_mechanism(name)(host=self._host, **self._options)
        while not mechanism.is_done():
            reply = self._ask(SaslAuthenticateRequest(auth_bytes=mechanism.auth_bytes()))
            if reply.error_code:
                raise _lasting(f"{self._kafka} {self._settings.refusal()} ({reply.error_message})")
            mechanism.receive(reply.auth_bytes)

    def _ask(self, request: Any) -> Any:
        if self._versions:
            request.API_VERSION = self._versions.api_version(request)
        self._protocol.send_request(request)
        with suppress(ConnectionError, ssl.SSLEOFError):  # why it hung up may be there to read
            self._socket.sendall(self._protocol.send_bytes())
        while data := self._socket.recv(1 << 16):
            for _, response in self._protocol.receive_bytes(data):
                return response
        raise ConnectionResetError("it hung up")


def _lasting(message: str) -> ConnectionProblemError:
    return ConnectionProblemError(message, is_lasting=True)
