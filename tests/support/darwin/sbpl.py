"""Evaluate the part of Seatbelt's profile language that our profile uses. Anything else is an error.

Apple does not document the language. These rules are as others have found them on Macs: the last rule
that matches wins, and `(deny default)` leaves a few operations allowed.
"""

import re

OPERATIONS = """
    default signal sysctl-read system-socket mach-lookup user-preference-read ipc-posix-sem ipc-posix-shm
    process-exec process-fork process-info-pidinfo process-info-listpids iokit-open iokit-get-properties
    file-read-data file-read-metadata file-read-xattr file-map-executable file-ioctl file-issue-extension
    file-write-create file-write-data file-write-mode file-write-unlink
    network-bind network-inbound network-outbound
""".split()  # noqa: SIM905
BEYOND_DEFAULT = ("process-info", "iokit-get-properties", "file-map-executable")
COMPARED = {
    "literal": "path",
    "global-name": "service",
    "xpc-service-name": "xpc_service",
    "iokit-user-client-class": "user_client",
    "iokit-connection": "connection",
    "extension-class": "extension",
    "preference-domain": "domain",
    "socket-domain": "domain",
}
TOKEN = re.compile(r'#?"[^"]*"|[()]|[^\s()]+')


class Profile:
    def __init__(self, text, parameters):
        version, *forms = _parse(text, parameters)
        assert version == ["version", "1"]
        self.rules = []
        for action, *rest in forms:
            assert action in ("allow", "deny"), action
            operations = {name for word in rest if isinstance(word, str) for name in _operations(word)}
            filters = [_filter(*form) for form in rest if isinstance(form, list)]
            self.rules.append((action == "allow", operations, filters))

    def allows(self, operation, **access):
        assert operation in OPERATIONS, operation
        for wanted in (operation, "default"):
            for allowed, operations, filters in reversed(self.rules):
                if wanted in operations and (not filters or any(matches(access) for matches in filters)):
                    return allowed
            if operation.startswith(BEYOND_DEFAULT):
                break
        return True

    def shows_variables(self, target):
        """The kernel answers KERN_PROCARGS2 if either of two checks passes."""
        by_name = self.allows("sysctl-read", name="kern.procargs2")
        return by_name or self.allows("process-info-pidinfo", target=target)


def _parse(text, parameters):
    stack = [[]]
    for token in TOKEN.findall(text):
        if token == "(":
            stack.append([])
        elif token == ")":
            form = stack.pop()
            stack[-1].append(parameters[form[1]] if form[0] == "param" else form)
        else:
            stack[-1].append(token.lstrip("#").strip('"'))
    (forms,) = stack
    return forms


def _operations(word):
    found = [name for name in OPERATIONS if name == word or (word[-1] == "*" and name.startswith(word[:-1]))]
    assert found, f"unknown operation {word}"
    return found


def _filter(kind, *values):
    if kind == "require-all":
        parts = [_filter(*form) for form in values]
        return lambda access: all(matches(access) for matches in parts)
    if kind == "target":
        targets = {"self": {"self"}, "same-sandbox": {"self", "child"}}[values[0]]
        return lambda access: access.get("target") in targets
    if kind in COMPARED:
        return lambda access: access.get(COMPARED[kind]) in values
    (value,) = values
    field, pattern = {
        "regex": ("path", value),
        "subpath": ("path", f"^{re.escape(value.rstrip('/'))}(/|$)"),
        "sysctl-name-prefix": ("name", f"^{re.escape(value)}"),
    }[kind]
    search = re.compile(pattern).search
    return lambda access: field in access and search(access[field]) is not None
