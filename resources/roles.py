"""Role names: paths on `/` that form a tree, beside the default role `*`."""

import re

from resources.errors import ResourceError

DEFAULT_ROLE = "*"

_WHITESPACE_OR_DEL = re.compile(r"[\t\n\v\f\r \x7f]")


def validate_role(role: object) -> str:
    """Return `role` if Mesos would accept it as a role name, or raise ResourceError."""
    if not isinstance(role, str):
        raise ResourceError(f"a role must be text, not {type(role).__name__}")
    if role == DEFAULT_ROLE:
        return role
    if _WHITESPACE_OR_DEL.search(role):
        raise ResourceError(f"role {role!r} contains whitespace or DEL")
    for component in role.split("/"):
        if not component:
            raise ResourceError(f"role {role!r} is empty or has an empty component")
        if component in (".", "..", "*"):
            raise ResourceError(f"role {role!r} cannot have {component!r} as a component")
        if component.startswith("-"):
            raise ResourceError(f"role {role!r} has a component that starts with '-'")
    return role


def is_subrole(role: str, ancestor: str) -> bool:
    """Whether `role` lies strictly beneath `ancestor`."""
    return role.startswith(ancestor + "/")
