"""Enough of a program to use numpy, cryptography and requests."""

import numpy
import requests
from cryptography.fernet import Fernet


def total(prices: list[float]) -> float:
    return float(numpy.sum(prices))


def order_address(server: str, item: str) -> str | None:
    return requests.Request("GET", server, params={"item": item}).prepare().url


def sealed(key: bytes, text: str) -> bytes:
    return Fernet(key).encrypt(text.encode())
