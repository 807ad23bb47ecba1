"""The pin gate for Python, in Python because `packaging` defines what a requirement means.

Its arguments are the client's pyproject.toml as JSON, requirements.in and requirements.txt.
It prints the problems and the low end of the client's ranges, as JSON.
"""

import json
import re
import sys
from collections.abc import Iterator

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name


def parse(text: str) -> list[Requirement]:
    lines = (line.partition("#")[0].strip() for line in text.lstrip("\ufeff").splitlines())
    return [Requirement(line) for line in lines if line]


def bound(requirement: Requirement, operator: str) -> str | None:
    return next((s.version for s in requirement.specifier if s.operator == operator), None)


def pin_of(requirement: Requirement) -> str | None:
    version = bound(requirement, "==")
    return version if version and "*" not in version and len(requirement.specifier) == 1 else None


def pins_on(python: str, name: str, requirements: list[Requirement]) -> list[str]:
    environment = {"python_version": python, "python_full_version": f"{python}.0"}
    return [
        str(pin_of(requirement))
        for requirement in requirements
        if canonicalize_name(requirement.name) == canonicalize_name(name)
        and (requirement.marker is None or requirement.marker.evaluate(environment))
    ]


def names(requirements: list[Requirement]) -> list[str]:
    return sorted({canonicalize_name(requirement.name) for requirement in requirements})


def tool_problems(python: str, wanted: list[Requirement], lock: list[Requirement]) -> Iterator[str]:
    for name in names(wanted):
        pins, locked = pins_on(python, name, wanted), pins_on(python, name, lock)
        if len(pins) != 1:
            yield f"{name} has {len(pins)} pins on Python {python}, and needs exactly one"
        elif pins != locked:
            found = " and ".join(locked) or "nothing"
            yield f"{name} is pinned to {pins[0]} on Python {python}, but the lock file has {found}"
    for name in names(lock):
        if len(locked := pins_on(python, name, lock)) > 1:
            yield f"the lock file has {len(locked)} pins of {name} on Python {python}"


def client_problems(
    python: str, needs: list[Requirement], lock: list[Requirement]
) -> Iterator[str]:
    for requirement in needs:
        locked = pins_on(python, requirement.name, lock)
        if not any(version in requirement.specifier for version in locked):
            found = " and ".join(locked) or "nothing"
            yield f"the client needs {requirement}; on Python {python} the lock file has {found}"


def dropped_names(wanted: list[Requirement], lock_text: str) -> list[str]:
    """The lock file notes under each entry what asked for it."""
    entries = [entry for entry in re.split(r"\n(?=\w)", lock_text) if "-r requirements.in" in entry]
    return [name for name in names(parse("\n".join(entries))) if name not in names(wanted)]


def main(pyproject_json: str, wanted_text: str, lock_text: str) -> None:
    pyproject, wanted, lock = json.loads(pyproject_json), parse(wanted_text), parse(lock_text)
    project = pyproject["project"]
    ranges = parse("\n".join(project["dependencies"]))
    builders = parse("\n".join(pyproject["build-system"]["requires"]))
    pythons = re.findall(r"Python :: (3\.\d+)", "\n".join(project["classifiers"]))

    exact = [*wanted, *lock, *builders]
    problems = [f"{each} must be pinned exactly, with ==" for each in exact if not pin_of(each)]
    # Loose pins have no version to compare.
    for python in [] if problems else pythons:
        problems += tool_problems(python, wanted, lock)
        problems += client_problems(python, [*ranges, *builders], lock)
    problems += [
        f"{each} needs a range with >= and <"
        for each in ranges
        if not (bound(each, ">=") and bound(each, "<"))
    ]
    problems += [
        f"{name} is in the lock file, but no longer in requirements.in"
        for name in dropped_names(wanted, lock_text)
    ]
    if not pythons or SpecifierSet(project["requires-python"]) != f">={pythons[0]}":
        problems.append("the classifiers must list each Python, from requires-python upwards")

    oldest = [f"{each.name}=={bound(each, '>=')}" for each in ranges]
    print(json.dumps({"problems": problems, "oldest": oldest, "pythons": pythons}))


if __name__ == "__main__":
    main(*sys.argv[1:])
