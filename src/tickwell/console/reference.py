"""An OpenAPI document, rearranged for reading."""

import json
from collections import defaultdict
from typing import Any, NamedTuple

Json = dict[str, Any]

_LIMITS = {
    "minimum": "at least {:,.10g}",
    "exclusiveMinimum": "more than {:,.10g}",
    "maximum": "at most {:,.10g}",
    "maxLength": "at most {:,} characters",
    "maxItems": "at most {:,} items",
}


class Type(NamedTuple):
    """One of the forms that a value may take."""

    text: str
    schema: str | None = None
    """The name of the schema to link to."""


class Field(NamedTuple):
    name: str
    types: list[Type]
    required: bool
    description: str
    notes: list[str]


class Answer(NamedTuple):
    status: str
    description: str
    types: list[Type]


class Operation(NamedTuple):
    method: str
    path: str
    summary: str
    description: str
    parameters: list[Field]
    body: list[Type]
    answers: list[Answer]


class Schema(NamedTuple):
    name: str
    description: str
    fields: list[Field]
    example: str | None


class Reference(NamedTuple):
    version: str
    description: str
    groups: dict[str, list[Operation]]
    schemas: list[Schema]


def read_reference(document: Json) -> Reference:
    groups = defaultdict(list)
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            groups[operation.get("tags", ["other"])[0]].append(_operation(method, path, operation))
    schemas = document.get("components", {}).get("schemas", {})
    return Reference(
        document["info"]["version"],
        document["info"].get("description", ""),
        groups,
        [_schema(name, schemas[name]) for name in sorted(schemas)],
    )


def _operation(method: str, path: str, operation: Json) -> Operation:
    parameters = []
    for parameter in operation.get("parameters", []):
        field = _field(
            parameter["name"], parameter | parameter["schema"], parameter.get("required", False)
        )
        parameters.append(field._replace(notes=[f"in the {parameter['in']}", *field.notes]))
    return Operation(
        method.upper(),
        path,
        operation.get("summary", ""),
        operation.get("description", ""),
        parameters,
        _content(operation.get("requestBody", {})),
        [
            Answer(status, answer.get("description", ""), _content(answer))
            for status, answer in sorted(operation["responses"].items())
        ],
    )


def _content(message: Json) -> list[Type]:
    return [
        found
        for media_type, content in message.get("content", {}).items()
        for found in (_types(content["schema"]) if content.get("schema") else [Type(media_type)])
    ]


def _schema(name: str, schema: Json) -> Schema:
    fields = [
        _field(field, definition, field in schema.get("required", ()))
        for field, definition in schema.get("properties", {}).items()
    ]
    example = json.dumps(schema["examples"][0], indent=2) if "examples" in schema else None
    return Schema(name, schema.get("description", ""), fields, example)


def _field(name: str, schema: Json, required: bool) -> Field:
    notes = [
        template.format(form[key])
        for form in schema.get("anyOf", [schema])
        for key, template in _LIMITS.items()
        if key in form
    ]
    if schema.get("default") is not None:
        notes.insert(0, f"default {json.dumps(schema['default'])}")
    return Field(name, _types(schema), required, schema.get("description", ""), notes)


def _types(schema: Json) -> list[Type]:
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return [Type(name, name)]
    if forms := schema.get("anyOf") or schema.get("oneOf"):
        return [found for form in forms for found in _types(form)]
    if "enum" in schema or "const" in schema:
        return [Type(json.dumps(value)) for value in schema.get("enum") or [schema["const"]]]
    if "items" in schema:
        return [item._replace(text=f"{item.text}[]") for item in _types(schema["items"])]
    return [Type(str(schema.get("format") or schema.get("type") or "any JSON"))]
