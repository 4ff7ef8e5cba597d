import os

import pytest
from cryptography.fernet import Fernet

import shop


# The benchmark of overhead sets ROUNDS, for a run of ten seconds or more.
@pytest.mark.parametrize("count", range(int(os.environ.get("ROUNDS", "1"))))
def test_orders(count, tmp_path):
    key = Fernet.generate_key()
    for item in range(100):
        assert shop.total([1.5] * count) == 1.5 * count
        assert shop.order_address("https://example.org/", str(item)).endswith(f"?item={item}")
        receipt = shop.sealed(key, str(item))
    (tmp_path / "receipt").write_bytes(receipt)
    assert Fernet(key).decrypt((tmp_path / "receipt").read_bytes()) == b"99"
