"""An audit as one self-contained HTML page."""

from jinja2 import Environment, PackageLoader

from oodflow.auditing.findings import Audit
from oodflow.explain.thumbnails import thumbnail_url

_MOST_SHOWN = 200
_MOST_IN_A_GROUP = 12


def render(audit: Audit, name: str) -> str:
    template = Environment(loader=PackageLoader("oodflow", "auditing"), autoescape=True).get_template("report.html")
    return template.render(
        name=name,
        found=audit.findings,
        picture=lambda file: thumbnail_url(audit.frames[file]),
        most=_MOST_SHOWN,
        most_in_a_group=_MOST_IN_A_GROUP,
    )
