"""TLS: the authorities that the gateway trusts, and the certificate of its own broker."""

import ssl
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from bide.config.addresses import Address
from bide.config.broker import BrokerConfig
from bide.errors import UsageError
from bide.service.secret_files import locked, write_secret

# Nodes trust this one certificate by this name, so the gateway's address is free to change.
OWN_NAME = "bide-broker"
# A board does not know the date after power-on, so the certificate is valid at any date.
_VALID_FROM = datetime(1970, 1, 1, tzinfo=UTC)
_VALID_UNTIL = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)


class TlsListener(NamedTuple):
    address: Address
    certificate_file: Path
    key_file: Path


def client_context(ca_file: str | None) -> ssl.SSLContext:
    """Verifies the chain and the host's name. There is no way to turn that off."""
    try:
        return ssl.create_default_context(cafile=ca_file)
    except ssl.SSLError:
        raise UsageError(f"broker.ca_file: {ca_file} holds no certificate in PEM form") from None
    except OSError as error:
        raise UsageError(f"broker.ca_file: cannot read {ca_file}: {error.strerror}") from None


def tls_listener(broker: BrokerConfig, store: str) -> TlsListener | None:
    """Use the configured certificate, or else Bide's own, which is made on first use."""
    if not broker.tls_address:
        return None
    if broker.certificate_file is not None and broker.key_file is not None:
        certificate, key = Path(broker.certificate_file), Path(broker.key_file)
    else:
        certificate = key = own_certificate(store)
    check_pair(certificate, key)
    return TlsListener(broker.tls_address, certificate.absolute(), key.absolute())


def own_certificate(store: str) -> Path:
    """The key and the certificate share one PEM file, so a crash cannot leave only one."""
    path = Path(store).with_suffix(".broker.pem")
    try:
        with locked(path.parent):
            if not path.exists():
                write_secret(path, _self_signed())
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    return path


def check_pair(certificate: Path, key: Path) -> None:
    """Check the files here, because Mosquitto's errors do not say which is wrong, or how."""

    def refuse_passphrase() -> str:
        raise UsageError(f"{key} has a passphrase, which the broker cannot ask for; remove it")

    for file in (certificate, key):
        try:
            file.open("rb").close()
        except OSError as error:
            raise UsageError(f"cannot read {file}: {error.strerror}") from None
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, refuse_passphrase)
    except ssl.SSLError:
        raise UsageError(
            f"{certificate} and {key} are not a certificate and its key, in PEM form"
        ) from None


def _self_signed() -> bytes:
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    # P-256 gives the shortest handshake that every board's mbedTLS supports.
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, OWN_NAME)])
    serial = x509.random_serial_number()
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), serial, _VALID_FROM, _VALID_UNTIL)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(OWN_NAME)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return secret + certificate.public_bytes(Encoding.PEM)
