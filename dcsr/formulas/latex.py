"""Tree to LaTeX that both LaTeX and matplotlib's mathtext can set."""

import re

from dcsr.formulas.categories import Indicator
from dcsr.formulas.printing import Binding, Piece, number_piece, number_text, with_plain_zeros
from dcsr.formulas.reductions import OBJECTS, OTHERS, PAIRS, Field, Reduction
from dcsr.formulas.trees import PI, Constant, Leaf, Nodes, fold
from dcsr.tables import operators as ops
from dcsr.tables.dimensions import Dimension

_BRACKETS = r"\left({}\right)"
_GREEK = {
    name: f"\\{name}"
    for name in (
        *("alpha", "beta", "gamma", "delta", "epsilon", "eta", "theta", "kappa", "lambda", "mu"),
        *("nu", "xi", "pi", "rho", "sigma", "tau", "phi", "chi", "psi", "omega"),
        *("Gamma", "Delta", "Theta", "Lambda", "Sigma", "Phi", "Psi", "Omega"),
    )
}
_GREEK_LETTERS = dict(zip("αβγδεηθκλμνξπρστφχψωΓΔΘΛΣΦΨΩ", _GREEK.values(), strict=True))
_ESCAPES = (
    {character: f"\\{character}" for character in "_$%{} "}
    | {"#": r"\text{\#}", "&": r"\text{\&}", '"': r'\text{"}', "`": r"\text{`}"}
    | {"\\": r"\backslash{}", "^": r"\wedge{}", "~": r"\sim{}"}
    | {letter: f"{command}{{}}" for letter, command in _GREEK_LETTERS.items()}
)
# How components of objects, and the invariants of `dcsr.search.vectors`, are set.
_KINEMATICS = {
    r"([^_]+)_pt": "p_{{T}}^{{{}}}",
    r"([^_]+)_px": "p_{{x}}^{{{}}}",
    r"([^_]+)_py": "p_{{y}}^{{{}}}",
    r"([^_]+)_pz": "p_{{z}}^{{{}}}",
    r"([^_]{2,})_e": "E^{{{}}}",
    r"([^_]+)_eta": r"\eta^{{{}}}",
    r"([^_]+)_phi": r"\phi^{{{}}}",
    r"pt_([^_]+)": "p_{{T}}^{{{}}}",
    r"mt_([^_]+)": "m_{{T}}^{{{}}}",
    r"et_([^_]+)": "E_{{T}}^{{{}}}",
    r"dotT_([^_]+)_([^_]+)": r"(\vec{{p}}_{{T}}^{{\,{}}}\cdot\vec{{p}}_{{T}}^{{\,{}}})",
    r"dot_([^_]+)_([^_]+)": r"(p_{{{}}}\cdot p_{{{}}})",
    r"crossT_([^_]+)_([^_]+)": r"(\vec{{p}}_{{T}}^{{\,{}}}\times\vec{{p}}_{{T}}^{{\,{}}})",
    r"sdphi_([^_]+)_([^_]+)": r"\Delta\phi^{{{},{}}}",
    r"sdy_([^_]+)_([^_]+)": r"\Delta y^{{{},{}}}",
    r"coscs_([^_]+)_([^_]+)": r"\cos\theta_{{\mathrm{{CS}}}}^{{{},{}}}",
    r"costheta_([^_]+)_along_([^_]+)": r"\cos\theta_{{{}}}^{{{}}}",
    r"triple_([^_]+)_([^_]+)_([^_]+)": (
        r"(\vec{{p}}_{{{}}}\cdot\vec{{p}}_{{{}}}\times\vec{{p}}_{{{}}})"
    ),
    r"eps_([^_]+)_([^_]+)_([^_]+)_([^_]+)": r"\epsilon(p_{{{}}},p_{{{}}},p_{{{}}},p_{{{}}})",
}

# How the fields of a list's objects are set, with their indices.
_FIELDS = {
    **{"pt": "p_{{T,{}}}", "px": "p_{{x,{}}}", "py": "p_{{y,{}}}", "pz": "p_{{z,{}}}"},
    **{"e": "E_{{{}}}", "dr": r"\Delta R_{{{}}}"},
    **{"deta": r"\Delta\eta_{{{}}}", "dphi": r"\Delta\phi_{{{}}}"},
}
# A sum reaches over the product to its right, so it needs brackets only if a factor follows it.
_OPEN = Binding.QUANTITY


def to_latex(nodes: Nodes) -> str:
    return _piece(nodes).text


def _piece(nodes: Nodes) -> Piece:
    return fold(with_plain_zeros(nodes), _terminal, _combine)


def equation(name: str, nodes: Nodes, unit: str) -> str:
    """The formula with its name and unit, for display."""
    shown = "" if unit in ("", "dimensionless") else rf"\quad[{_unit_text(unit)}]"
    return f"{upright(name)} = {to_latex(nodes)}{shown}"


def upright(text: str) -> str:
    """LaTeX that shows any text literally, in upright letters."""
    return rf"\mathrm{{{''.join(map(_character, text))}}}"


def _character(character: str) -> str:
    if character in _ESCAPES or not character.isprintable():
        return _ESCAPES.get(character, r"\ ")
    # pdfLaTeX refuses an accented letter in maths.
    return character if character.isascii() else rf"\text{{{character}}}"


def _word(text: str) -> str:
    if text in _GREEK:
        return _GREEK[text]
    return text if re.fullmatch(r"[A-Za-z]|[0-9]+", text) else upright(text)


def name_piece(leaf: Leaf) -> Piece:
    for pattern, template in _KINEMATICS.items():
        if match := re.fullmatch(pattern, leaf.name):
            text = template.format(*map(upright, match.groups()))
            return Piece(text, Binding.ATOM if text.startswith("(") else Binding.POWER)
    if match := re.fullmatch(r"([^\W_]+)_([^\W_]+)|([A-Za-z])([0-9]+)", leaf.name):
        head, tail = (part for part in match.groups() if part)
        return Piece(f"{_word(head)}_{{{_word(tail)}}}")
    return Piece(_word(leaf.name))


def _unit(dimension: Dimension) -> str:
    return "".join(
        rf"\,{upright(base)}" + ("" if power == 1 else f"^{{{power}}}")
        for base, power in dimension.powers
    )


def _unit_text(unit: str) -> str:
    parts = re.split(r"\s*(?:\*\*|\^)\s*(-?[0-9.]+|\([-0-9./]+\))", unit)
    return "".join(
        f"^{{{part.strip('()')}}}" if index % 2 else upright(part.replace("*", " "))
        for index, part in enumerate(parts)
        if part
    )


def _reduction(node: Reduction) -> Piece:
    body, member = _piece(node.body), rf"\in {upright(node.over)}"
    limits = {OBJECTS: f"i {member}", PAIRS: rf"i \neq j {member}", OTHERS: r"j \neq i"}
    if node.kind == "mean":
        text = rf"\left\langle {body.text}\right\rangle_{{{limits[node.indices]}}}"
        return Piece(text, Binding.POWER)
    return Piece(rf"\{node.kind}_{{{limits[node.indices]}}} {_following(body)}", _OPEN)


def _terminal(node: Leaf | Constant) -> Piece:
    if isinstance(node, Reduction):
        return _reduction(node)
    if isinstance(node, Field):
        indices, template = "".join(node.indices), _FIELDS.get(node.quantity)
        return Piece(
            template.format(indices) if template else f"{_word(node.quantity)}_{{{indices}}}"
        )
    if isinstance(node, Indicator):
        return Piece(rf"\left[{name_piece(node.column).text} = {upright(node.category)}\right]")
    if isinstance(node, Leaf):
        return name_piece(node)
    if node is PI:
        return Piece(r"\pi")
    digits, _, exponent = number_text(node.value).partition("e")
    text = digits + (rf"\times 10^{{{int(exponent)}}}" if exponent else "") + _unit(node.ret)
    return number_piece(text) if text == digits else Piece(text, Binding.PRODUCT)


def _combine(operator: ops.Operator, *arguments: Piece) -> Piece:
    first, last = arguments[0], arguments[-1]
    if operator in (ops.ADD, ops.SUB):
        return Piece(first.text + operator.sign + _following(last), Binding.SUM)
    if operator is ops.NEG:
        return Piece("-" + _following(first), _as_product(first))
    if operator is ops.MUL:
        gap = r" \cdot " if _following(last)[0].isdigit() else r"\,"
        text = first.within(Binding.PRODUCT, _BRACKETS) + gap + _following(last)
        return Piece(text, _as_product(last))
    if operator is ops.DIV:
        return Piece(rf"\frac{{{first.text}}}{{{last.text}}}", Binding.POWER)
    if operator.latex.startswith("{0}"):
        text = operator.latex.format(first.within(Binding.ATOM, _BRACKETS), last.text)
        return Piece(text, Binding.POWER)
    text = operator.latex.format(*(argument.text for argument in arguments))
    return Piece(text, Binding.ATOM if text.startswith(r"\left") else Binding.POWER)


def _following(piece: Piece) -> str:
    """A piece to the right of a sign or a factor."""
    if piece.text.startswith("-"):
        return _BRACKETS.format(piece.text)
    return piece.within(_OPEN, _BRACKETS)


def _as_product(last: Piece) -> Binding:
    """How a product binds, given its last factor."""
    return _OPEN if last.binding is _OPEN else Binding.PRODUCT
