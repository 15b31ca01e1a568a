"""Whether passwords travel in the clear, and the certificate and logins of Bide's own broker."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509

from bide.config.broker import BrokerConfig
from bide.errors import UsageError
from bide.service.broker.logins import Logins
from bide.service.tls import check_pair
from bide_tools.doctor.finding import Finding, Level

_NOTICE = timedelta(days=14)


def check(broker: BrokerConfig, store: str) -> Iterator[Finding]:
    if broker.credentials and not broker.uses_tls and not broker.address.is_loopback:
        advice = "Use mqtts:// in [broker] url." if broker.url else "Set [broker] tls_listen."
        yield Finding(Level.WARN, f"passwords reach {broker.address} in the clear", advice)
    if broker.certificate_file is not None and broker.key_file is not None:
        yield _check_certificate(Path(broker.certificate_file), Path(broker.key_file))
    if broker.url is None and broker.credentials:
        yield _check_logins(Logins(store))


def _check_certificate(certificate: Path, key: Path) -> Finding:
    try:
        check_pair(certificate, key)
    except UsageError as error:
        return Finding(Level.FAIL, str(error), "Check [broker] certificate_file and key_file.")
    until = x509.load_pem_x509_certificate(certificate.read_bytes()).not_valid_after_utc
    left = until - datetime.now(UTC)
    text = f"{certificate} is valid until {until:%Y-%m-%d}"
    if left > _NOTICE:
        return Finding(Level.OK, text)
    level = Level.WARN if left > timedelta() else Level.FAIL
    return Finding(level, text, "Renew it, and restart the gateway.")


def _check_logins(logins: Logins) -> Finding:
    try:
        known = logins.read().values()
    except UsageError as error:
        return Finding(Level.FAIL, str(error), "Mend it, or remove it and flash each node again.")
    sites = sum(login.is_site for login in known)
    text = f"nodes with a login of their own: {len(known) - sites}"
    return Finding(Level.OK, f"{text}; sites: {sites}" if sites else text)
