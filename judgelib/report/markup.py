"""HTML templates in which every value is escaped, and a misspelt name is an error."""

import jinja2
from markupsafe import Markup

from judgelib.report.figures import FILTERS


def html_templates(package: str) -> jinja2.Environment:
    """A package's own, and `words.html` and the filters, which the report and the pages share."""
    shared = jinja2.PackageLoader("judgelib.report", "templates/shared")
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(package), shared]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= FILTERS
    return templates


_TEMPLATES = html_templates("judgelib.report")


def render(name: str, **values: object) -> Markup:
    """One of the report's own templates."""
    return Markup(_TEMPLATES.get_template(f"{name}.html").render(values))
