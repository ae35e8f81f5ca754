"""Where the server listens, and under which address other devices reach it."""

import errno
import socket
from argparse import ArgumentParser, Namespace
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import urlsplit

from dsh_hookspecs.errors import ConfigError, DshError

DEFAULT_HOST = "127.0.0.1"


class Address(NamedTuple):
    own: str
    """The origin that this computer's browser opens, such as `http://127.0.0.1:3080`."""
    public: str | None
    """The origin that other devices open, if they may. It always starts with `https://`."""


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    help = f"the address to listen on (default: {DEFAULT_HOST}); any beyond this computer needs TLS"
    add("--host", default=DEFAULT_HOST, metavar="ADDRESS", help=help)
    add("--tls-cert", metavar="FILE", help="serve HTTPS with this certificate, in PEM form")
    add("--tls-key", metavar="FILE", help="its private key, unless that file holds it too")
    help = "the https:// address under which a tunnel or a name leads to this server"
    add("--public-url", metavar="URL", help=help)


def listen(args: Namespace) -> tuple[socket.socket, Address]:
    """Check the flags and open the port. Nothing listens if they would expose plain HTTP."""
    if not 0 <= args.port < 65536:
        raise ConfigError(f"--port must be from 0 to 65535, not {args.port}.")
    host = args.host.strip("[]").lower()
    family, place = _resolve(host, args.port)
    ip, public = ip_address(place[0]), args.public_url and _origin(args.public_url)
    if args.tls_cert:
        _check_certificate(args.tls_cert, args.tls_key)
    elif args.tls_key:
        raise ConfigError("--tls-key needs its certificate. Add --tls-cert.")
    elif not ip.is_loopback:
        raise ConfigError(
            f"--host {host} would send your sessions and the access token over the network as plain"
            " HTTP. Add --tls-cert and --tls-key, or leave --host out and use a tunnel with"
            " --public-url."
        )
    if ip.is_unspecified and not public:
        problem = f"--host {host} does not say which address your devices should open."
        raise ConfigError(f"{problem} Add --public-url with the name in your certificate.")
    listener = _open(family, place)
    name, port = f"[{host}]" if ":" in host else host, listener.getsockname()[1]
    own = (
        f"https://{name}:{port}".removesuffix(":443") if args.tls_cert else f"http://{name}:{port}"
    )
    public = public or (own if args.tls_cert else None)
    return listener, Address(public if public and ip.is_unspecified else own, public)


def _resolve(host: str, port: int) -> tuple[socket.AddressFamily, tuple[str, int]]:
    try:
        family, *_, place = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    except (OSError, UnicodeError) as error:
        problem = f"--host {host!r} is not an address or a name of this computer."
        raise ConfigError(problem) from error
    return family, (str(place[0]), port)


def _open(family: socket.AddressFamily, place: tuple[str, int]) -> socket.socket:
    try:
        return socket.create_server(place, family=family)
    except OSError as error:
        if error.errno == errno.EADDRNOTAVAIL:
            raise ConfigError(f"--host {place[0]} is not an address of this computer.") from error
        cause = "is in use, perhaps by another `dsh web`"
        cause = cause if error.errno == errno.EADDRINUSE else "is not open to this user"
        raise DshError(f"port {place[1]} {cause}. Choose another with --port.") from error


def _origin(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
        is_bare = not (parts.path.strip("/") or parts.query or parts.fragment or parts.username)
        if parts.scheme == "https" and parts.hostname and parts.port != 0 and is_bare:
            return f"https://{parts.netloc.lower().encode('idna').decode()}".removesuffix(":443")
    except ValueError:
        pass
    raise ConfigError("--public-url must start with https:// and have no path: https://dsh.example")


def _check_certificate(certificate: str, key: str | None) -> None:
    import ssl

    def refuse_password() -> str:
        raise ConfigError(f"{key or certificate} has a password. Save the key without one.")

    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, refuse_password)
    except OSError as error:
        files = " and ".join(filter(None, (certificate, key)))
        wrong_content = "they must be a certificate and its own key, in PEM form"
        cause = wrong_content if isinstance(error, ssl.SSLError) else error.strerror
        raise ConfigError(f"TLS cannot start with {files}: {cause}.") from error
