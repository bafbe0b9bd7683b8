"""Tells the encoding and the delimiter of a user's file, for the manifest and the data readers."""

import json


def detect_encoding(start: bytes) -> str:
    """Name the codec of a file that starts with these bytes: UTF-8, UTF-16 or UTF-32.

    A byte-order mark is optional, and four bytes are enough, so a file can be streamed. Legacy
    code pages are never guessed: they cannot be told apart, and a wrong guess would change values
    silently.
    """
    return json.detect_encoding(start)
