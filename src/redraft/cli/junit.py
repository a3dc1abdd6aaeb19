"""A JUnit file, which CI systems show as a list of tests."""

from __future__ import annotations

from pathlib import Path
from xml.etree import ElementTree

from redraft.cli.text import one_line, plain


class JUnit:
    """One suite, with a test for each replay."""

    def __init__(self, name: str) -> None:
        self._suite = ElementTree.Element("testsuite", name=name)

    def add(self, name: str, failure: str | None, *, is_error: bool) -> None:
        test = ElementTree.SubElement(self._suite, "testcase", classname="replay", name=_text(one_line(name)))
        if failure is not None:
            message = _text(one_line(failure.partition("\n")[0]))
            ElementTree.SubElement(test, "error" if is_error else "failure", message=message).text = _text(
                failure
            )

    def write(self, path: str) -> None:
        suite = self._suite
        for name, found in ("tests", "testcase"), ("failures", "*/failure"), ("errors", "*/error"):
            suite.set(name, str(len(suite.findall(found))))
        root = ElementTree.Element("testsuites")
        root.append(suite)
        ElementTree.indent(root)
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def _text(text: str) -> str:
    """Write as escapes the characters that XML cannot hold."""
    return plain(text).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")
