"""Sphinx's settings for the site that `make docs` builds. It loads nothing from another host."""

import re

project = "wx"
extensions = ["myst_parser"]
myst_heading_anchors = 3
nitpicky = True
smartquotes = False  # They would turn the -- of an option into a dash.
highlight_language = "text"
suppress_warnings = ["misc.highlighting_failure"]  # Pygments does not know CSV.

html_theme = "furo"
html_title = "wx"
html_copy_source = False
html_show_copyright = False
html_use_index = False


def add_menu(app, page, source):
    """Make the site's menu from the lists of links in index.md, with one group for each heading."""
    if page != "index":
        return
    for section in source[0].split("\n## ")[1:]:
        heading = section.partition("\n")[0]
        pages = "\n".join(re.findall(r"^- \[.*?\]\((.*?)\.md\)", section, re.MULTILINE))
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {heading}\n\n{pages}\n```\n"


def setup(app):
    app.connect("source-read", add_menu)
