import asyncio
import logging
import socket
import ssl
from contextlib import ExitStack
from email import message_from_bytes, policy

import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from bide.errors import UsageError
from bide.service.outputs import limits
from support.processes import eventually, free_port

HOT = "IF temperature > 30 THEN 'hot' GROUP BY source"
JPEG = bytes(range(256)) * 40
LOGIN = "username = 'me'\npassword = 'hunter2'\n"

pytestmark = pytest.mark.filterwarnings("ignore:Requiring AUTH while not requiring TLS")


class Inbox:
    """A real SMTP server's handler. `replies` are given to the next messages in place of 250."""

    def __init__(self):
        self.tried, self.messages, self.recipients, self.logins, self.replies = [], [], [], [], []
        self.hangs_up_on_quit = False

    def authenticate(self, server, session, envelope, mechanism, login):
        self.logins.append(login)
        if login.password == b"hunter2":
            return AuthResult(success=True)
        return AuthResult(
            success=False, handled=False, message=f"535 not {login.password.decode()}"
        )

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address.startswith("nobody"):
            return "550 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        assert envelope.content.isascii()
        self.tried.append(message_from_bytes(envelope.content, policy=policy.default))
        if self.replies:
            return self.replies.pop(0)
        self.messages.append(self.tried[-1])
        self.recipients.append(envelope.rcpt_tos)
        return "250 OK"

    async def handle_QUIT(self, server, session, envelope):  # noqa: N802
        if self.hangs_up_on_quit:
            server.transport.abort()
            await asyncio.sleep(0)
        return "221 Bye"


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def inbox(caplog):
    # The server's own log shows what it is sent.
    caplog.set_level(logging.CRITICAL, "mail.log")
    caplog.set_level(logging.INFO, "bide")
    return Inbox()


def table(port, security="none", to="'me@example.org'"):
    return (
        f"[outputs.email]\nhost = '127.0.0.1'\nport = {port}\nsecurity = '{security}'\n"
        f"from = 'bide@example.org'\nto = [{to}]\n"
        + ("" if security == "none" else "ca_file = 'ca.pem'\n")
    )


@pytest.fixture
def serve(inbox, authority, tmp_path):
    def serve(security="none", name="127.0.0.1", issuer=authority):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        issuer.issue_cert(name).configure_cert(tls)
        options = {
            "none": {"auth_require_tls": False},
            "tls": {"ssl_context": tls, "auth_require_tls": False, "auth_required": True},
            "starttls": {"tls_context": tls, "require_starttls": True, "auth_required": True},
        }[security]
        server = Controller(
            inbox,
            "127.0.0.1",
            free_port(),
            ready_timeout=30,
            server_hostname="test",
            authenticator=inbox.authenticate,
            **options,
        )
        server.start()
        stack.callback(server.stop)
        return server.port

    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with ExitStack() as stack:
        yield serve


def alarm(bench, toml, *sources):
    bench.start(toml, frying=HOT)
    for source in sources or ["lab"]:
        bench.read(source, temperature=35)
        bench.wait(2)


def settled(bench):
    eventually(lambda: not bench.counters()["email_waiting"])
    return [bench.counters()[f"email_{name}"] for name in ("sent", "refused", "retries")]


@pytest.mark.parametrize("security", ["starttls", "tls", "none"])
def test_a_rule_is_mailed_once_with_its_picture(bench, serve, inbox, security):
    bench.picture_of = lambda result: JPEG
    alarm(bench, table(serve(security), security) + LOGIN, "küche", "küche")
    assert settled(bench) == [1, 0, 0]
    (message,) = inbox.messages
    assert (message["Subject"], message["To"]) == ("[Bide] hot: küche", "me@example.org")
    text = message.get_body().get_content()
    assert all(part in text for part in ("frying", HOT, "For: küche", "2026-01-05T08:00:00"))
    (picture,) = message.iter_attachments()
    assert (picture.get_content_type(), picture.get_content()) == ("image/jpeg", JPEG)


@pytest.mark.parametrize(("option", "size"), [("picture = false", 9), ("", 1_000_001)])
def test_a_picture_may_be_left_out(bench, serve, inbox, option, size):
    bench.picture_of = lambda result: bytes(size)
    alarm(bench, table(serve()) + option)
    assert settled(bench) == [1, 0, 0]
    assert inbox.messages[0].get_content_type() == "text/plain"


@pytest.mark.parametrize("source", ["a\r\nBcc: x@example.org", "=?utf-8?q?a=0D=0ABcc:_x@y.org?="])
def test_an_odd_name_stays_in_the_subject(bench, serve, inbox, source):
    alarm(bench, table(serve()), source)
    assert settled(bench) == [1, 0, 0]
    assert "Bcc" not in inbox.messages[0]
    assert "Bcc" in inbox.messages[0]["Subject"]


@pytest.mark.parametrize(
    ("security", "server", "cause"),
    [
        ("starttls", {"security": "none"}, "STARTTLS extension not supported"),
        ("starttls", {"name": "other.example.org"}, "certificate verify failed"),
        ("starttls", {"issuer": trustme.CA()}, "certificate verify failed"),
        ("tls", {"name": "other.example.org"}, "certificate verify failed"),
    ],
)
def test_an_unproven_server_gets_nothing(bench, serve, inbox, caplog, security, server, cause):
    alarm(bench, table(serve(**{"security": security} | server), security) + LOGIN)
    eventually(lambda: bench.counters()["email_retries"])
    assert cause in caplog.text
    assert inbox.logins == inbox.tried == []


def test_a_wrong_password_is_not_shown_or_hurried(bench, serve, inbox, caplog, tmp_path):
    alarm(bench, table(serve("tls"), "tls") + LOGIN.replace("hunter2", "hunter3"))
    eventually(lambda: bench.counters()["email_retries"])
    bench.stop()
    assert bench.counters()["email_retries"] == 1
    assert "SMTP 535" in caplog.text
    assert "hunter3" not in caplog.text
    assert b"hunter3" not in (tmp_path / "bide.db").read_bytes()


def test_a_passing_failure_is_retried_and_a_final_one_is_not(bench, serve, inbox, caplog):
    inbox.replies = ["451 later, hunter2", "451 later", "554 spam"]
    inbox.hangs_up_on_quit = True
    alarm(bench, table(serve()) + LOGIN, "a", "b")
    assert settled(bench) == [1, 1, 2]
    assert [each["Subject"] for each in inbox.messages] == ["[Bide] hot: b"]
    assert len({each["Message-ID"] for each in inbox.tried}) == 2
    assert "SMTP 451 later, ***" in caplog.text


def test_an_old_message_is_given_up(bench, serve, inbox, monkeypatch):
    monkeypatch.setattr(limits, "RETRIED_FOR_SECONDS", -60)
    inbox.replies = ["451 later"]
    alarm(bench, table(serve()), "a", "b")
    assert settled(bench) == [1, 1, 0]


@pytest.mark.parametrize(("others", "counts"), [("", [0, 1, 0]), ("'me@example.org'", [1, 0, 0])])
def test_a_refused_recipient_is_logged(bench, serve, inbox, caplog, others, counts):
    alarm(bench, table(serve(), to=f"'nobody@example.org', {others}"))
    assert settled(bench) == counts
    assert inbox.recipients == [["me@example.org"]] * counts[0]
    assert "SMTP 550 no such user" in caplog.text


def test_a_silent_server_holds_nothing_up_and_loses_nothing(bench, serve, inbox, monkeypatch):
    monkeypatch.setattr(limits, "STOP_SECONDS", 0.01)
    bench.picture_of = lambda result: JPEG
    with socket.create_server(("127.0.0.1", 0)) as silent:
        alarm(bench, table(silent.getsockname()[1]), "a", "b")
        assert (bench.counters()["email_waiting"], bench.counters()["email_retries"]) == (2, 0)
        bench.stop()
    bench.start(table(serve()), frying=HOT)
    assert settled(bench) == [2, 0, 0]
    assert [next(each.iter_attachments()).get_content() for each in inbox.messages] == [JPEG] * 2


@pytest.mark.parametrize(("content", "cause"), [(None, "No such file"), ("x", "no PEM")])
def test_a_bad_ca_file_is_named(bench, tmp_path, content, cause):
    if content:
        (tmp_path / "ca.pem").write_text(content)
    with pytest.raises(UsageError, match=f"outputs.email.ca_file.*ca.pem.*{cause}"):
        bench.start(table(free_port(), "tls"))


def test_a_template_in_html_keeps_a_devices_name_as_text(bench, serve, inbox):
    keys = """all_clears = true
        subject = '$transition: $source'
        markup = 'html'
        template = '<a title="$source">$rule</a>'"""
    alarm(bench, table(serve()) + keys, '"><img>')
    bench.read('"><img>', temperature=20)
    assert settled(bench) == [2, 0, 0]
    assert [each["Subject"] for each in inbox.messages] == ['opened: "><img>', 'cleared: "><img>']
    assert inbox.messages[0].get_content_type() == "text/html"
    assert inbox.messages[0].get_content().strip() == '<a title="&quot;&gt;&lt;img&gt;">frying</a>'


@pytest.mark.full
def test_from_a_device_to_the_inbox(gateway, client, serve, inbox):
    sources = "[[sources]]\ntopic = 'sensors/+'\n"
    gateway(f'{table(serve("starttls"), "starttls")}{LOGIN}{sources}[queries]\nfrying = "{HOT}"')
    client.publish("sensors/lab", {"temperature": 35})
    assert eventually(lambda: inbox.messages)[0]["Subject"] == "[Bide] hot: lab"
