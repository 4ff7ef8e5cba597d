"""Checks the ledger in history/, and the envelopes in this folder, with other people's implementations."""

import hashlib
import json
from pathlib import Path

import rfc8785
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_public_key
from pymerkle import InmemoryTree
from securesystemslib.dsse import Envelope
from securesystemslib.signer import SSlibKey


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def statement(path):
    public = load_pem_public_key(Path(path.name.split(".")[0] + ".pub").read_bytes())
    key = SSlibKey.from_crypto(public, keyid=sha256(public.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)))
    envelope = Envelope.from_dict(json.loads(path.read_text()))
    assert envelope.verify([key], 1) and envelope.payload_type == "application/vnd.in-toto+json"
    assert envelope.payload == rfc8785.dumps(json.loads(envelope.payload))
    return json.loads(envelope.payload)


tree, previous = InmemoryTree(algorithm="sha256"), None
for line in Path("history/records.jsonl").read_bytes().splitlines():
    record = json.loads(line)
    assert rfc8785.dumps(record) == line and record["previous"] == previous
    assert record.pop("checksum") == sha256(rfc8785.dumps(record))
    previous = sha256(line)
    tree.append_entry(line)

statements = [statement(path) for path in Path().glob("*.dsse")]
checkpoints = [found["predicate"] for found in statements if "checkpoint" in found["predicateType"]]
assert all(checkpoint["root"] == tree.get_state(checkpoint["size"]).hex() for checkpoint in checkpoints)
print(len(statements), "envelopes,", len(checkpoints), "checkpoints")
