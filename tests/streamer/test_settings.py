import re
import subprocess
import sys
from datetime import timedelta
from operator import attrgetter
from pathlib import Path

import pytest

from flowshift.streamer.cli.main import main
from flowshift.streamer.cli.options import FLAGS
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.settings import Settings, load_settings, setting_names

ROOT = Path(__file__).parents[2]


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", **flags):
        (tmp_path / "settings.toml").write_bytes(text.encode(encoding))
        return load_settings(tmp_path / "settings.toml", flags)

    return load


def test_flags_override_variables_which_override_the_file(load, monkeypatch):
    monkeypatch.setenv("FLOWSHIFT_TOPIC", "from-variable")
    monkeypatch.setenv("FLOWSHIFT_GROUP", "from-variable")
    monkeypatch.setenv("FLOWSHIFT_DETECTOR__SEASON", "7")
    text = 'topic = "a"\ngroup = "b"\nalerts_topic = "c"\n[detector]\nmin_effect = 0.5\nseason = 3'
    settings = load(text, topic="from-flag")
    assert (settings.topic, settings.group, settings.alerts_topic) == (
        "from-flag",
        "from-variable",
        "c",
    )
    assert (settings.detector.min_effect, settings.detector.season) == (0.5, 7)


@pytest.mark.parametrize(
    ("text", "value"),
    [("5000", 5000), ("30d", timedelta(days=30)), ("PT6H", timedelta(hours=6))],
)
def test_the_sensitivity_is_a_time_or_a_number_of_periods(load, monkeypatch, text, value):
    written = text if text.isdecimal() else f'"{text}"'
    assert load(f"[detector]\nfalse_alert_every = {written}").detector.false_alert_every == value
    monkeypatch.setenv("FLOWSHIFT_DETECTOR__FALSE_ALERT_EVERY", text)
    assert load("").detector.false_alert_every == value


@pytest.mark.parametrize("length", ['"2m"', '"1m60s"', '"PT2M"', "120"])
def test_every_length_of_time_takes_the_same_forms(load, length):
    lengths = "detector.period_length delivery.max_delay delivery.firing_for raw.grace raw.idle"
    seconds = "session_timeout max_poll_interval communities.seconds"
    lines = [f"{name} = {length}" for name in f"{lengths} {seconds}".split()]
    settings = load("\n".join([*lines, 'raw.topic = "raw"', 'raw.every = "1m"']))
    assert set(attrgetter(*lengths.split())(settings)) == {timedelta(minutes=2)}
    assert set(attrgetter(*seconds.split())(settings)) == {120}


def test_a_period_may_wait_for_no_time(load):
    assert not load('[raw]\ntopic = "raw"\nevery = "1m"\ngrace = "0s"').raw.grace


def test_a_file_from_windows_and_a_list_of_brokers_are_read(load):
    text = '# é\r\nbootstrap_servers = ["a:1", " [::1]:2"]\r\nstream_memory = "2 GiB"\r\n'
    settings = load(text, "utf-8-sig")
    assert (settings.bootstrap_servers, settings.stream_memory) == ("a:1,[::1]:2", 2 << 30)
    with pytest.raises(UserError, match="save it as UTF-8"):
        load(text, "utf-16")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('topik = "a"', "topik: there is no such setting; did you mean topic?"),
        ('alerts-topic = "a"', "did you mean alerts_topic?"),
        ("min_effect = 1", "did you mean detector.min_effect?"),
        (
            '[detector]\ngroup = "a"',
            "detector.group: there is no such setting; did you mean group?",
        ),
        ("[detector]\nmin_effect = -1", "detector.min_effect: Input should be greater"),
        (
            '[detector]\nfalse_alert_every = "hunter2"',
            "detector.false_alert_every: Input should be a whole number, or a time such as 90s,",
        ),
        ('[delivery]\nmax_delay = "0h"', "delivery.max_delay: Input should be greater than 0s"),
        ('session_timeout = "hunter2"', "session_timeout: Input should be a time such as"),
        ('session_timeout = "1h"', "session_timeout: Input should be less than or equal to 300"),
        ('topic = "a b"', "topic: must be 1 to 249 letters"),
        ('bootstrap_servers = "kafka://a:1"', "bootstrap_servers: must be HOST:PORT"),
        ('listen = "8484"', "listen: must be HOST:PORT"),
        ('alerts_topic = "flows"', "'flows' is given for two purposes"),
        ('security_protocol = "SASL_SSL"', "needs sasl_username and sasl_password"),
        ('sasl_password = "hunter2"', "sasl_password is set, but security_protocol is PLAINTEXT"),
        ('security_protocol = "SSL"\nssl_ca_file = "absent.pem"', "ssl_ca_file: Path does not"),
        ('sasl_pasword = "hunter2"', "did you mean sasl_password?"),
        ("sasl_password = hunter2", "not valid TOML: Invalid value (at line 1"),
        ('[web]\nlisten = "127.0.0.1:1"', "`listen` belongs at the top"),
    ],
)
def test_a_wrong_setting_is_named_and_its_value_is_not(load, text, message):
    with pytest.raises(UserError) as caught:
        load(text)
    assert message in str(caught.value)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("variable", "message"),
    [
        ("FLOWSHIFT_TOPIK", "did you mean FLOWSHIFT_TOPIC?"),
        ("FLOWSHIFT_WEB_TOKEN", "did you mean FLOWSHIFT_WEB__TOKEN?"),
        ("FLOWSHIFT_TOPIC__NAME", "FLOWSHIFT_TOPIC__NAME: there is no such setting"),
        ("FLOWSHIFT_DETECTOR__MODLE", "did you mean detector.model?"),
        ("FLOWSHIFT_DETECTOR", "detector"),
    ],
)
def test_a_wrong_variable_is_named(monkeypatch, variable, message):
    monkeypatch.setenv(variable, "x")
    with pytest.raises(UserError) as caught:
        load_settings()
    assert message in str(caught.value)


def test_variables_that_kubernetes_sets_are_passed_over(monkeypatch):
    for name in ("PORT", "SERVICE_HOST", "SERVICE_PORT_HTTP", "WEB_PORT_8484_TCP_ADDR"):
        monkeypatch.setenv(f"FLOWSHIFT_{name}", "x")
    assert load_settings() == Settings()


def test_run_names_a_wrong_setting_before_it_touches_anything(tmp_path):
    command = [sys.executable, "-m", "flowshift.streamer", "run", "--topic", "a b"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "topic: must be" in done.stderr


def test_reset_wants_either_names_or_all(capsys):
    assert main(["reset"]) == main(["reset", "a", "--all"]) == 2
    assert "name the streams" in capsys.readouterr().err


def test_the_help_shows_the_real_defaults():
    for name, (_, _, shown) in FLAGS.items():
        assert str(shown) == str(getattr(Settings(), name))


def test_the_example_of_every_setting_holds_the_defaults():
    assert load_settings(ROOT / "config" / "flowshift.toml") == Settings()


def test_the_secure_example_takes_its_password_from_the_environment(monkeypatch):
    monkeypatch.setenv("FLOWSHIFT_SASL_PASSWORD", "hunter2")
    settings = load_settings(ROOT / "config" / "secure.toml")
    assert settings.client_options()["sasl_plain_password"] == "hunter2"
    assert settings.client_options()["ssl_context"].check_hostname
    assert "hunter2" not in repr(settings)


def test_the_manual_lists_every_setting():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    shown = set(re.findall(r"(\w+)(?:`| = )", manual))
    assert [name for name in setting_names() if name.split(".")[-1] not in shown] == []
