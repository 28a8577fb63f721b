"""The package's HTML templates, in which users' text stays text."""

import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape


def render(template: str, **context: Any) -> str:
    """``template`` is a path within the package."""
    return _environment().get_template(template).render(context)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("topicbounds", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["text"] = _text
    return environment


def _text(text: str) -> Markup:
    """With commands in code type. A notebook's MathJax matches no delimiter across tags."""
    marked = re.sub(r"`(topicbounds [a-z]+)`", r"<code>\1</code>", str(escape(text)))
    return Markup(re.sub(r"[$\\]", r"<span>\g<0></span>", marked))
