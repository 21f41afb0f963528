"""HTML templates in which every value is escaped, and a misspelt name is an error."""

import jinja2


def html_templates(package: str) -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )


TEMPLATES = html_templates("judgelib.report")
