"""A table as people read it, in Markdown or LaTeX. Its cells are plain text, and stay so."""

import re
from dataclasses import dataclass, field

from pylatexenc.latexencode import UnicodeToLatexEncoder

# \section exists only once a class is loaded, so the file serves alone and under \input.
LATEX_OPENING = r"""% Compile this file, or \input it after loading booktabs and graphicx.
\ifdefined\section\def\nusegclosing{}\else
\documentclass{article}\usepackage[margin=2cm]{geometry}\usepackage{booktabs,graphicx}
\renewcommand\thetable{NUMBER.\arabic{table}}
\def\nusegclosing{\end{document}}\begin{document}\fi
"""

_LATEX = UnicodeToLatexEncoder(unknown_char_policy="replace", unknown_char_warning=False)


@dataclass(frozen=True)
class Entry:
    text: str
    bold: bool = False


@dataclass(frozen=True)
class Sheet:
    """`blocks` are runs of lines with a rule between them. The first column holds names."""

    key: str
    caption: str
    header: list[str]
    blocks: list[list[list[Entry]]]
    notes: list[str] = field(default_factory=list)


def markdown(title: str, cautions: list[str], sheets: list[Sheet]) -> str:
    parts = [f"# {_markdown(title)}", *(f"**{_markdown(caution)}**" for caution in cautions)]
    for sheet in sheets:
        lines = [[_markdown(name) for name in sheet.header]]
        lines.append([":--", *["--:"] * (len(sheet.header) - 1)])
        lines += [
            [
                f"**{_markdown(entry.text)}**" if entry.bold else _markdown(entry.text)
                for entry in line
            ]
            for block in sheet.blocks
            for line in block
        ]
        table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        parts += [f"## {_markdown(sheet.caption)}", table, _markdown(" ".join(sheet.notes))]
    return "\n\n".join(filter(None, parts)) + "\n"


def latex(title: str, cautions: list[str], sheets: list[Sheet]) -> str:
    floats = [_latex_float(title, cautions, sheet) for sheet in sheets]
    body = "\n".join(floats) or _latex(f"{title}. {' '.join(cautions)}") + "\n"
    opening = LATEX_OPENING.replace("NUMBER", "".join(re.findall(r"^Table (\d+)", title)))
    return f"{opening}\n{body}\n\\nusegclosing\n"


def _latex_float(title: str, cautions: list[str], sheet: Sheet) -> str:
    subject = title.partition(": ")[2] or title  # LaTeX numbers its tables itself
    blocks = [[[Entry(name) for name in sheet.header]], *sheet.blocks]
    lines = [
        r"\begin{table}[htbp]",
        rf"\caption{{{_latex(' '.join([f'{subject}. {sheet.caption}.', *cautions]))}}}",
        rf"\label{{tab:{re.sub(r'[^A-Za-z0-9]+', '-', sheet.key)}}}",
        r"\smallskip\centering\small",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * (len(sheet.header) - 1)}}}",
        r"\toprule",
        "\n\\midrule\n".join("\n".join(map(_latex_line, block)) for block in blocks),
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {_latex(' '.join(sheet.notes))}}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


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
