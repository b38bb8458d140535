"""Reading YAML into plain values, remembering each one's line. Nothing in the file is evaluated."""

from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML, YAMLError, events, nodes

from revpref.support import limits
from revpref.support.errors import InputError, Key

_SCALARS = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float")}
_TEXT = {f"tag:yaml.org,2002:{name}" for name in ("str", "timestamp", "value")}
_MERGE = "tag:yaml.org,2002:merge"


@dataclass
class _Extent:
    """How many values a node holds, and how deeply they nest, once its aliases are expanded."""

    anchor: str | None
    size: int = 1
    depth: int = 0


class YamlFile:
    def __init__(self, name: str, text: str) -> None:
        self.name, self.text = name, text
        self.lines: dict[Key, int] = {}
        try:
            self._check_size()
            self._yaml = YAML(typ="safe", pure=True)
            self.data: Any = None if (root := self._yaml.compose(text)) is None else self._plain(root, ())
        except YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            problem = getattr(error, "problem", None) or str(error).splitlines()[0]
            remedy = "Check indentation and brackets, and quote text with a colon."
            if "\\t" in problem:
                remedy = "Indent with spaces."
            raise InputError(f"{name}:{mark.line + 1 if mark else 1}: not valid YAML: {problem}. {remedy}") from None

    def place(self, key: Key) -> str:
        """Return file:line of a key, or of the nearest enclosing one that the file spells out."""
        while key and key not in self.lines:
            key = key[:-1]
        return f"{self.name}:{self.lines.get(key, 1)}"

    def _check_size(self) -> None:
        """Count what aliases would expand to, before expanding any."""
        anchored: dict[str | None, _Extent] = {}
        open_nodes = [_Extent(None, size=0)]
        for event in YAML(typ="safe", pure=True).parse(self.text):
            try:
                if isinstance(event, events.CollectionStartEvent):
                    anchored.pop(event.anchor, None)
                    open_nodes.append(_Extent(event.anchor))
                    limits.YAML_DEPTH.check(len(open_nodes) - 1)
                    continue
                if isinstance(event, events.CollectionEndEvent):
                    node = open_nodes.pop()
                elif isinstance(event, events.AliasEvent):
                    if event.anchor not in anchored:
                        raise InputError(
                            f"the alias *{event.anchor} refers to nothing complete above it. Quote it if it is text."
                        )
                    node = anchored[event.anchor]
                elif isinstance(event, events.ScalarEvent):
                    node = _Extent(event.anchor)
                else:
                    continue
                anchored[node.anchor] = node
                parent = open_nodes[-1]
                parent.size += node.size
                parent.depth = max(parent.depth, node.depth + 1)
                limits.YAML_VALUES.check(parent.size)
                limits.YAML_DEPTH.check(node.depth)
            except InputError as error:
                raise InputError(f"{self.name}:{event.start_mark.line + 1}: {error}") from None

    def _complaint(self, node: Any, message: str) -> InputError:
        return InputError(f"{self.name}:{node.start_mark.line + 1}: {message}")

    def _plain(self, node: Any, path: Key) -> Any:
        if not node.tag.startswith("tag:yaml.org,2002:") or "python" in node.tag:
            raise self._complaint(node, f"the tag {node.tag} is not supported. Remove it.")
        if isinstance(node, nodes.SequenceNode):
            self.lines.update({(*path, k): item.start_mark.line + 1 for k, item in enumerate(node.value)})
            return [self._plain(item, (*path, k)) for k, item in enumerate(node.value)]
        if isinstance(node, nodes.MappingNode):
            return self._mapping(node, path)
        if node.tag in _TEXT or (node.tag in _SCALARS and node.value[:1] == "0" and node.value[1:].isdigit()):
            return node.value  # A name such as 007 keeps its zeros.
        try:
            if node.tag in _SCALARS:
                return self._yaml.constructor.construct_object(node)
        except (ValueError, KeyError, IndexError):
            pass
        raise self._complaint(node, f'cannot read "{node.value:.40}". Quote it if it is text.')

    def _mapping(self, node: Any, path: Key) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        written: dict[str, Any] = {}
        for key_node, value in node.value:
            if not isinstance(key_node, nodes.ScalarNode):
                raise self._complaint(key_node, "a key must be a plain name.")
            if key_node.tag == _MERGE:
                for source in value.value if isinstance(value, nodes.SequenceNode) else [value]:
                    if not isinstance(source, nodes.MappingNode):
                        raise self._complaint(key_node, "<< merges sets of keys only.")
                    inherited = self._mapping(source, path) | inherited
            elif (key := key_node.value) in written:
                first = self.lines[*path, key]
                raise self._complaint(key_node, f'duplicate key "{key}", first on line {first}. Remove one.')
            else:
                self.lines[*path, key] = key_node.start_mark.line + 1
                written[key] = self._plain(value, (*path, key))
        return inherited | written
