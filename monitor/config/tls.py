"""What every outgoing TLS connection trusts."""

import ssl
from pathlib import Path


def client_context(ca_file: Path | None) -> ssl.SSLContext:
    """Trusts that file's authorities, or else the system's. Raises OSError if it is unreadable."""
    context = ssl.create_default_context(cafile=ca_file)
    # Python 3.13 turns this on, and so rejects authorities that state no key usage, as one made
    # by Mosquitto's manual does. Signatures, dates and host names are checked without it.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
