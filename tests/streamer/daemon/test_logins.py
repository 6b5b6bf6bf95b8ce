"""TLS, each way to log in, and brokers that limit what a client may do."""

import os
import ssl
import time

import pytest
from broker import SASL_PASSWORD, SASL_USER
from daemons import Instance, wait_until
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ConfigResource,
    ResourcePattern,
    ResourceType,
)
from kafka.errors import KafkaError
from managed import AWS_KEYS, CLIENT_SECRET, REGION, Issuer, MskFront, unsigned_token
from programs import free_port
from traffic import expected_alerts, values

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.kafka import aws
from flowshift.streamer.kafka.clients import (
    UnreachableError,
    check_connection,
    explain,
    new_admin,
)
from flowshift.streamer.kafka.probe import ConnectionProblemError
from flowshift.streamer.kafka.settings import KafkaSettings
from flowshift.streamer.kafka.topics import Topics


@pytest.fixture
def secure(own_broker):
    return {
        "bootstrap_servers": own_broker.secure_address,
        "security_protocol": "SASL_SSL",
        "ssl_ca_file": own_broker.certificate,
        "sasl_username": SASL_USER,
        "sasl_password": SASL_PASSWORD,
    }


@pytest.fixture
def mutual(own_broker):
    return {
        "bootstrap_servers": own_broker.mutual_address,
        "security_protocol": "SSL",
        "ssl_ca_file": own_broker.certificate,
        "ssl_certificate_file": own_broker.folder / "client.pem",
        "ssl_key_file": own_broker.folder / "client.key",
    }


@pytest.fixture
def issuer():
    with Issuer() as issuer:
        yield issuer


@pytest.fixture
def oauth(secure, issuer):
    return secure | {
        "sasl_mechanism": "OAUTHBEARER",
        "sasl_oauth_token_url": issuer.url,
        "sasl_oauth_scope": "kafka",
        "sasl_password": CLIENT_SECRET,
    }


@pytest.fixture
def aws_environment(monkeypatch):
    """Made-up keys, and nowhere else for botocore to look."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    variables = {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_CREDENTIAL_FILE": os.devnull,
        "BOTO_CONFIG": os.devnull,
        "AWS_ACCESS_KEY_ID": AWS_KEYS.access_key,
        "AWS_SECRET_ACCESS_KEY": AWS_KEYS.secret_key,
        "AWS_SESSION_TOKEN": AWS_KEYS.token,
        "AWS_REGION": REGION,
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    aws._session.cache_clear()
    yield variables
    aws._session.cache_clear()


@pytest.fixture
def front(own_broker, aws_environment):
    with MskFront(own_broker) as front:
        front.settings = {
            "bootstrap_servers": own_broker.front_address,
            "security_protocol": "SASL_SSL",
            "ssl_ca_file": own_broker.certificate,
            "sasl_mechanism": "AWS_MSK_IAM",
        }
        yield front


def refusal(settings):
    """What is said of settings that trying again cannot mend."""
    with pytest.raises(UserError) as caught:
        check_connection(KafkaSettings(**settings))
    assert not isinstance(caught.value, UnreachableError)
    return str(caught.value)


def allow(site, kind, name, *operations, pattern="LITERAL"):
    resource = ResourcePattern(ResourceType[kind], name, ACLResourcePatternType[pattern])
    user, allowed = f"User:{SASL_USER}", ACLPermissionType.ALLOW
    with site.admin() as admin:
        admin.create_acls(
            [ACL(user, "*", ACLOperation[each], allowed, resource) for each in operations]
        )


def allow_the_documented_rights(site, *more):
    allow(site, "GROUP", site.group, "READ", pattern="PREFIXED")
    allow(site, "TRANSACTIONAL_ID", f"{site.group}-", "WRITE", pattern="PREFIXED")
    allow(site, "TOPIC", site.topic, "READ")
    allow(site, "TOPIC", f"{site.group}-", "READ", "WRITE", *more, pattern="PREFIXED")


def test_tls_and_sasl_work_with_the_documented_rights_and_no_secret_is_logged(
    own_broker, new_site, secure
):
    site = new_site(own_broker.address)
    site.send("s", values("s"))
    allow_the_documented_rights(site)
    daemon = site.start(**secure)
    assert daemon.process.wait(120) == 2
    assert f"does not let flowshift create or extend topic {site.alerts_topic}" in daemon.log

    allow(site, "TOPIC", f"{site.group}-", "CREATE", pattern="PREFIXED")
    daemon.start(**secure, log_level="debug")
    daemon.wait_for("periods_total", 60)
    assert site.alerts("s") == expected_alerts("s", values("s"))
    assert "Authenticated" in daemon.log
    assert SASL_PASSWORD not in daemon.log


@pytest.mark.parametrize("way", ["SCRAM-SHA-256", "SCRAM-SHA-512", "certificate", "token file"])
def test_each_way_to_log_in_gets_the_user_s_rights(
    way, own_broker, new_site, secure, mutual, tmp_path
):
    (tmp_path / "token").write_text(unsigned_token(600) + "\n")
    from_file = {
        "sasl_mechanism": "OAUTHBEARER",
        "sasl_oauth_token_file": tmp_path / "token",
        "sasl_oauth_extensions": {"logicalCluster": "one"},
        "sasl_username": None,
        "sasl_password": None,
    }
    ways = {"certificate": mutual, "token file": secure | from_file}
    settings = KafkaSettings(**ways.get(way, secure | {"sasl_mechanism": way}))
    site = new_site(own_broker.address)
    check_connection(settings)
    with new_admin(settings) as admin:
        assert site.topic not in admin.list_topics()
        allow(site, "TOPIC", site.topic, "READ")
        wait_until(lambda: site.topic in admin.list_topics())


def test_the_daemon_outlives_its_oauth_tokens(own_broker, new_site, oauth, issuer):
    site, issuer.seconds = new_site(own_broker.address), 4
    allow_the_documented_rights(site, "CREATE")
    site.send("s", values("s")[:30])
    daemon = site.start(**oauth, log_level="debug")
    daemon.wait_for("periods_total", 30)
    time.sleep(issuer.seconds)
    site.send("s", values("s")[30:])
    daemon.wait_for("periods_total", 60)
    assert site.alerts("s") == expected_alerts("s", values("s"))
    assert len(issuer.tokens) > 1
    assert not any(secret in daemon.log for secret in (CLIENT_SECRET, *issuer.tokens))


def test_the_daemon_runs_on_a_broker_with_iam_that_keeps_segment_bytes_to_itself(
    own_broker, new_site, front, aws_environment
):
    front.rule = lambda name, configs, is_trial: "segment.bytes" in configs and (40, "not that")
    site = new_site(own_broker.address)
    site.send("s", values("s"))
    only_ours = f"""
import os
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update({aws_environment!r})
"""
    daemon = site.start(only_ours, **front.settings, log_level="debug")
    daemon.wait_for("periods_total", 60)
    assert site.alerts("s") == expected_alerts("s", values("s"))
    assert own_configs(site, site.state_topic) == {"cleanup.policy", "segment.ms"}
    assert AWS_KEYS.secret_key not in daemon.log and AWS_KEYS.token not in daemon.log


def own_configs(site, topic):
    with site.admin() as admin:
        return set(admin.describe_configs([ConfigResource("TOPIC", topic)])["topic"][topic])


@pytest.mark.parametrize("code", [40, 42, 44])  # invalid config, invalid request, against policy
def test_a_topic_is_made_with_what_is_allowed_or_the_refusal_is_named(
    own_broker, new_site, front, name, code
):
    topics = Topics(KafkaSettings(**front.settings))
    front.rule = lambda name, configs, is_trial: not is_trial and len(configs) > 1 and (code, "no")
    assert topics.ensure_compacted(f"{name}-a", 2) == 2
    assert own_configs(new_site(own_broker.address), f"{name}-a") == {"cleanup.policy"}

    front.rule = lambda name, configs, is_trial: (code, "over the quota")
    wanted = r"over the quota\); have it made with partitions=2, cleanup.policy=compact$"
    with pytest.raises(UserError, match=wanted):
        topics.ensure_compacted(f"{name}-b", 2)


def test_too_few_brokers_for_a_topic_is_waited_out_under_its_own_name(front, name):
    settings = KafkaSettings(**front.settings)
    front.rule = lambda name, configs, is_trial: (38, "only 1 of 3 brokers")
    with pytest.raises(KafkaError) as caught:
        Topics(settings).ensure(name)
    said = explain(settings, caught.value)
    assert isinstance(said, UnreachableError)
    assert "only 1 of 3 brokers" in str(said) and "cannot reach" not in str(said)


def test_the_real_broker_s_reason_for_refusing_a_topic_is_passed_on(kafka, name):
    with pytest.raises(UserError, match=r"does not let .*InvalidConfigurationError: .*soon"):
        Topics(KafkaSettings(bootstrap_servers=kafka)).ensure(name, 1, {"retention.ms": "soon"})


def test_each_mistake_in_a_login_is_named(own_broker, secure, mutual, oauth):
    stranger = {
        "ssl_certificate_file": own_broker.folder / "stranger.pem",
        "ssl_key_file": own_broker.folder / "stranger.key",
    }
    dead = f"127.0.0.1:{free_port()},{own_broker.secure_address}"
    plain = {"bootstrap_servers": own_broker.address, "security_protocol": "SASL_PLAINTEXT"}
    for settings, message in [
        (secure | {"sasl_password": "hidden"}, "refused the login of 'flowshift' by PLAIN"),
        (secure | {"sasl_password": "hidden", "bootstrap_servers": dead}, "refused the login"),
        (secure | {"sasl_password": "hidden", "sasl_mechanism": "SCRAM-SHA-512"}, "sasl_password"),
        (secure | {"ssl_ca_file": None}, "is not trusted; check ssl_ca_file"),
        (secure | plain | {"ssl_ca_file": None}, "does not take PLAIN, but no login"),
        (oauth | {"sasl_password": "hidden"}, "no token (HTTP 401 'invalid_client')"),
        (oauth | {"sasl_oauth_scope": "other"}, "insufficient_scope"),
        (mutual | dict.fromkeys(stranger), "wants a client certificate"),
        (mutual | stranger, "wants a client certificate"),
        (mutual | {"ssl_key_file": stranger["ssl_key_file"]}, "key cannot be used"),
    ]:
        said = refusal(settings)
        assert message in said and "hidden" not in said


def test_each_mistake_with_iam_is_named(front, monkeypatch):
    password = {"sasl_mechanism": "PLAIN", "sasl_username": "a", "sasl_password": "b"}
    assert "does not take PLAIN, but AWS_MSK_IAM" in refusal(front.settings | password)
    for name, value, message in [
        ("AWS_SECRET_ACCESS_KEY", "another", "kafka-cluster:Connect (Access denied)"),
        ("AWS_ACCESS_KEY_ID", "", "found no credentials"),
        ("AWS_REGION", "", "set AWS_REGION"),
    ]:
        monkeypatch.setenv(name, value)
        aws._session.cache_clear()
        assert message in refusal(front.settings)
    assert aws.region_of("boot-a.c1.kafka-serverless.xx-far-2.amazonaws.com") == "xx-far-2"


def test_an_authority_without_key_usage_is_named_with_a_remedy_that_works(
    own_broker, secure, monkeypatch
):
    def as_from_python_3_13(create=ssl.create_default_context, **options):
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_from_python_3_13)
    said = refusal(secure | {"ssl_ca_file": own_broker.folder / "careless.pem"})
    assert "does not include key usage" in said and "keyUsage=critical,keyCertSign" in said
    check_connection(KafkaSettings(**secure))


def test_a_client_that_is_refused_while_the_daemon_runs_says_why(secure):
    with pytest.raises(ConnectionProblemError, match="refused the login"):
        new_admin(KafkaSettings(**secure | {"sasl_password": "revoked"}))


def test_a_listener_that_wants_a_login_is_not_called_unreachable(secure):
    no_login = {"security_protocol": "SSL", "sasl_username": None, "sasl_password": None}
    with pytest.raises(UnreachableError, match=r"answers, but .* listener speaks SSL"):
        check_connection(KafkaSettings(**secure | no_login))


def test_a_wrong_password_ends_the_daemon_with_one_line(secure, tmp_path):
    daemon = Instance(tmp_path / "daemon", secure | {"sasl_password": "hidden"})
    assert daemon.start(log_level="warning").process.wait(120) == 2
    (line,) = daemon.log.splitlines()
    assert "check sasl_username and sasl_password" in line and "hidden" not in line
