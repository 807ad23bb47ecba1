"""Lets Schemathesis send msgpack too."""

import msgpack
import schemathesis


@schemathesis.serializer("application/msgpack")
def serialize(_, value):
    # It also makes up integers past 64 bits and lone surrogates, which msgpack cannot hold.
    return msgpack.packb(value, default=str, unicode_errors="replace")
