"""Prints the shell commands of a CI recipe's steps, so that a test can run them."""

import sys

import yaml

recipe = yaml.safe_load(open(sys.argv[1]))
if "runs" in recipe:
    print(*(step["run"] for step in recipe["runs"]["steps"] if step["name"] == sys.argv[2]))
elif recipe.get("kind") == "Job":
    print(recipe["spec"]["template"]["spec"]["containers"][0]["args"][0])
else:
    print(*recipe[sys.argv[2]]["script"], sep="\n")
