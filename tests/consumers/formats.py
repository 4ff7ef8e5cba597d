"""Reads report.FORMAT in this folder with other people's parsers, and holds each against the JSON verdict."""

import csv
import json
import sys
import tomllib
from pathlib import Path

import jsonschema
import junitparser
from cyclonedx.model.bom import Bom
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from markdown_it import MarkdownIt

project = Path(sys.argv[1])
verdict = json.loads(Path("report.json").read_text())
files, limits = verdict["files"], verdict["not_covered"]
unproved = [file for file in files if file["status"] != "verified"]
assert {file["status"] for file in files} == {"verified", "mismatch", "pinned", "unverified"}

text = Path("report.cyclonedx").read_text()
assert (error := JsonStrictValidator(SchemaVersion.V1_6).validate_str(text)) is None, error
bill = Bom.from_json(json.loads(text))
assert sum(component.type == "file" for component in bill.components) == len(files)
assert {component.purl.version for component in bill.components if component.purl} == {file["package"]["version"] for file in files if "package" in file}
assert {note.value for note in bill.metadata.properties} >= set(limits)

(suite,) = junitparser.JUnitXml.fromfile("report.junit")
assert suite.failures == sum(not case.is_passed and not case.is_skipped for case in suite) == verdict["summary"]["blocking"]
assert sum(case.is_passed for case in suite) == verdict["summary"]["verified"]
assert {case.name for case in suite if case.is_skipped} >= set(limits)

rows = list(csv.DictReader(open("report.csv", newline="")))
assert sorted(row["sha256"] for row in rows if row["record"] == "file") == sorted(file["sha256"] for file in files)

tokens = MarkdownIt("js-default", {"html": True}).parse(Path("report.markdown").read_text())
inline = [child for token in tokens for child in token.children or []]
assert {child.type for child in inline} <= {"text", "strong_open", "strong_close"}, {child.type for child in inline}
assert all(token.content.startswith(("<details><summary>", "</details>")) for token in tokens if token.type == "html_block")
assert sum(token.type == "td_open" for token in tokens) == 4 * len(files)
shown = "".join(child.content for child in inline)
assert all(file["path"].replace("\n", "\\n").replace("\r", "\\r") in shown for file in unproved if "heading" in file["path"] or "<img" in file["path"])


def schema(name):
    found = json.loads((project / f"schemas/{name}.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(found)
    return jsonschema.Draft202012Validator(found)


for name in ("observation", "manifest", "verdict"):
    for path in [Path(f"run.bundle/{name}.json"), *project.glob(f"testdata/**/{name}.json")]:
        document = json.loads(path.read_text())
        schema(name).validate(document)
        assert not schema(name).is_valid(document | {"format_version": "one"})
for path in [Path("policy.toml"), *project.glob("policy/*.toml")]:
    if path.name == "distributions.toml":  # a table of systems, and no policy
        continue
    schema("policy").validate(tomllib.loads(path.read_text()))
assert schema("policy").is_valid({"version": 1, "require": {"files": "all"}})
assert not schema("policy").is_valid({"version": 1, "excuses": []})
print("all accepted")
