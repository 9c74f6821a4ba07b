"""Conditional defaults: the `brings` rules that docs/reference/settings.md describes."""

from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from vinn_cli.compose.groups import GROUPS, Choices, Groups, Tree
from vinn_cli.config.base import Flat, Section, flattened
from vinn_cli.utils.errors import UserError


class _Rule(Section):
    when: Flat = {}  # noqa: RUF012
    values: Flat


_RULES = TypeAdapter(list[_Rule])


class Defaults(NamedTuple):
    tree: Tree  # the composed groups
    chosen: Choices  # the option of every group
    brought: Flat  # the conditional defaults that apply
    brought_by: dict[str, str]  # for each of those, the group whose rule set it


def tree_with_defaults(overrides: Flat, groups: Groups) -> Defaults:
    """Compose the groups that the overrides choose, and find their conditional defaults."""
    choices = {group: overrides[group] for group in GROUPS if group in overrides}
    if choices.get("row", "") is None:
        del choices["row"]
    tree = groups.tree(choices)
    facts = flattened(tree) | {key: overrides[key] for key in overrides.keys() - GROUPS}
    facts |= {f"typed.{group}": option for group, option in choices.items()}
    facts["typed.users_file"] = any(choices[group] in groups.users[group] for group in choices)
    fixed = overrides.keys() | groups.keys_set_by_user(choices)
    brought: Flat = {}
    brought_by = {}
    # The protocol's rules are applied after those of the other groups, so they win.
    for group in reversed(GROUPS):
        for rule in _rules(group, facts):
            if all(_holds(wanted, facts.get(key)) for key, wanted in rule.when.items()):
                for key in rule.values.keys() - fixed:
                    brought[key], brought_by[key] = rule.values[key], group
                facts |= brought
    if more_choices := {group: brought.pop(group) for group in GROUPS if group in brought}:
        tree = groups.tree(choices, more_choices)
    for group in tree.keys() & GROUPS:
        tree[group].pop("brings", None)
    return Defaults(tree, groups.chosen(more_choices | choices), brought, brought_by)


def _rules(group: str, facts: Flat) -> list[_Rule]:
    try:
        return _RULES.validate_python(facts.get(f"{group}.brings", []))
    except ValidationError:
        raise UserError(
            f"{group}.brings must be a list of rules, each as in "
            "{when: {posterior: dropout}, values: {optimizer.lr: 0.002}}"
        ) from None


def _holds(wanted: object, value: object) -> bool:
    if wanted == "fixed":
        return value is not None
    return value in wanted if isinstance(wanted, list) else value == wanted
