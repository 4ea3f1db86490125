"""A table as people read it, in Markdown or LaTeX. Its cells are plain text, and stay so."""

import re
from dataclasses import dataclass, field
from itertools import zip_longest

from pylatexenc.latexencode import UnicodeToLatexEncoder

# \section exists only once a class is loaded, so the file serves alone and under \input.
LATEX_OPENING = r"""% Compile this file, or \input it after loading booktabs and graphicx.
\ifdefined\section\def\nusegclosing{}\else
\documentclass{article}\usepackage[margin=2cm]{geometry}\usepackage{booktabs,graphicx}
\renewcommand\thetable{NUMBER\arabic{table}}
\def\nusegclosing{\end{document}}\begin{document}\fi
"""

_LATEX = UnicodeToLatexEncoder(unknown_char_policy="replace", unknown_char_warning=False)


@dataclass(frozen=True)
class Entry:
    text: str
    bold: bool = False


@dataclass(frozen=True)
class Sheet:
    """`blocks` are runs of lines with a rule between them. The first `names` columns hold names.

    `groups` are headings above the other columns, each of which spans an equal share of them.
    """

    key: str
    caption: str
    header: list[str]
    blocks: list[list[list[Entry]]]
    notes: list[str] = field(default_factory=list)
    names: int = 1
    groups: list[str] = field(default_factory=list)

    @property
    def span(self) -> int:
        return (len(self.header) - self.names) // len(self.groups)


def markdown(title: str, cautions: list[str], sheets: list[Sheet]) -> str:
    parts = [f"# {_markdown(title)}", *(f"**{_markdown(caution)}**" for caution in cautions)]
    for sheet in sheets:
        parts += [f"## {_markdown(sheet.caption)}", markdown_table(sheet)]
    return "\n\n".join(parts) + "\n"


def markdown_table(sheet: Sheet) -> str:
    """The table and its notes. Markdown spans no columns, so each heading names its group."""
    above = [""] * sheet.names + [f"{name}: " for name in sheet.groups for _ in range(sheet.span)]
    lines = [[_markdown(a + b) for a, b in zip_longest(above, sheet.header, fillvalue="")]]
    lines.append([":--"] * sheet.names + ["--:"] * (len(sheet.header) - sheet.names))
    lines += [
        [f"**{_markdown(entry.text)}**" if entry.bold else _markdown(entry.text) for entry in line]
        for block in sheet.blocks
        for line in block
    ]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join(filter(None, [table, _markdown(" ".join(sheet.notes))]))


def latex(title: str, cautions: list[str], sheets: list[Sheet]) -> str:
    subject = title.partition(": ")[2] or title  # LaTeX numbers its tables itself
    floats = [
        latex_float(sheet, " ".join([f"{subject}. {sheet.caption}.", *cautions]))
        for sheet in sheets
    ]
    body = "\n".join(floats) or _latex(f"{title}. {' '.join(cautions)}") + "\n"
    numbers = re.findall(r"^Table (\d+)", title)
    opening = LATEX_OPENING.replace("NUMBER", "".join(f"{n}." for n in numbers))
    return f"{opening}\n{body}\n\\nusegclosing\n"


def latex_float(sheet: Sheet, caption: str) -> str:
    """One `table` environment, which needs booktabs and graphicx."""
    blocks = [[[Entry(name) for name in sheet.header]], *sheet.blocks]
    lines = [
        r"\begin{table}[htbp]",
        rf"\caption{{{_latex(caption)}}}",
        rf"\label{{tab:{re.sub(r'[^A-Za-z0-9]+', '-', sheet.key)}}}",
        r"\smallskip\centering\small\setlength{\tabcolsep}{4pt}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{('l' * sheet.names).ljust(len(sheet.header), 'r')}}}",
        r"\toprule",
        *(_latex_groups(sheet) if sheet.groups else []),
        "\n\\midrule\n".join("\n".join(map(_latex_line, block)) for block in blocks),
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {_latex(' '.join(sheet.notes))}}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _latex_groups(sheet: Sheet) -> list[str]:
    spans = [rf"\multicolumn{{{sheet.span}}}{{c}}{{{_latex(name)}}}" for name in sheet.groups]
    starts = range(sheet.names + 1, len(sheet.header) + 1, sheet.span)
    return [
        " & ".join([""] * sheet.names + spans) + r" \\",
        " ".join(rf"\cmidrule(lr){{{start}-{start + sheet.span - 1}}}" for start in starts),
    ]


def _latex_line(line: list[Entry]) -> str:
    cells = [rf"\textbf{{{_latex(e.text)}}}" if e.bold else _latex(e.text) for e in line]
    # Unbraced, a name that starts with [ or * would be read as part of the line break before it.
    return " & ".join([f"{{{cells[0]}}}", *cells[1:]]) + r" \\"


def _latex(text: str) -> str:
    escaped = _LATEX.unicode_to_latex(" ".join(text.split())).replace("|", r"\textbar{}")
    return re.sub(r"\bL\{?\\_\}?([A-Za-z]+)", r"$L_\\mathrm{\1}$", escaped)


def _markdown(text: str) -> str:
    """Escapes what could start markup, and leaves intervals and inner underscores readable."""
    special = r"[\\`*|~$&]|<(?!\d)|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[])"
    return re.sub(special, r"\\\g<0>", " ".join(text.split()))
