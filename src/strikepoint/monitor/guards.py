"""Where the server listens, and whom it answers. Any page in the user's browser can reach a local port."""

import errno
import ipaddress
import socket
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from strikepoint.errors import InputError, notices

HEADERS = {
    # Plotly writes its styles into the page, and nothing else needs an exception.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InputError(f"Port {port} is in use. Give another --port, or 0 for any free one.") from error
        raise InputError(f"Cannot listen on {host}, port {port} ({error}). Check --host and --port.") from error
    if not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
        notices.warning("There is no password: anybody who can reach %s can watch, kill sensors and send.", host)
    return listener


def _names_us(name: str, host: str, bound: str) -> bool:
    """Another site can point a name of its own at this machine, but it cannot be served from our address."""
    open_to_others = not ipaddress.ip_address(bound).is_loopback
    try:
        return ipaddress.ip_address(name).is_loopback or open_to_others
    except ValueError:
        return name in {"localhost", host.lower()} or (open_to_others and name == socket.gethostname().lower())


def own_pages_only(host: str, bound: str) -> Middleware:
    """For a server that was asked to listen on `host`, and got the address `bound`."""

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        own_origin = f"http://{request.headers.get('Host', '')}".lower()
        try:
            name = urlsplit(own_origin).hostname or ""
        except ValueError:
            name = ""
        # The port is not compared, since an SSH tunnel may change it.
        if not _names_us(name, host, bound):
            raise web.HTTPForbidden(text="Unexpected Host. Use the address that the monitor printed, or give --host.")
        if request.headers.get("Origin", own_origin).lower() != own_origin:
            raise web.HTTPForbidden(text="Requests from other origins are refused.")
        return await handler(request)

    return guard


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
