"""Runs PTX on a CPU, by NVIDIA's description of its instruction set. It shares nothing with anerf's compiler.

All of a launch's threads advance together, so an addition that is not atomic loses updates, as on a GPU.
Registers are arrays of bits, one entry for each thread. An access outside the given arrays is an error.
"""

import operator
import re

import numpy as np

_KINDS = {"b": "u", "u": "u", "s": "i"}
TYPES = {f"{kind}{8 * n}": np.dtype(f"{code}{n}") for kind, code in _KINDS.items() for n in (1, 2, 4, 8)}
TYPES |= {"f32": np.dtype("f4"), "f64": np.dtype("f8"), "pred": np.dtype("?")}
ROUNDINGS = {"rzi": np.trunc, "rni": np.rint, "rmi": np.floor, "rpi": np.ceil}


def divide(a, b):
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


OPERATIONS = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs", "xor")},
    **{"and": operator.and_, "or": operator.or_, "not": operator.invert, "shl": np.left_shift},
    **{"shr": np.right_shift, "min": np.fmin, "max": np.fmax, "div": divide, "rem": np.fmod},
    **{
        "rcp": np.reciprocal,
        "sqrt": np.sqrt,
        "ex2": np.exp2,
        "lg2": np.log2,
        "mov": np.copy,
        "cvta": np.copy,
    },
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "mad": lambda a, b, c: a * b + c,
    "selp": lambda a, b, first: np.where(first, a, b),
    "copysign": lambda sign, size: np.copysign(size, sign),
    "bfe": lambda a, start, length: a << (8 * a.itemsize - start - length) >> (8 * a.itemsize - length),
}


class Kernel:
    def __init__(self, text):
        self.parameter_bytes = int(re.search(r"\.param .*kernel_param_0\[(\d+)\]", text)[1])
        self.labels, self.tables, self.code = {}, {}, []
        for statement in re.sub(r"//.*", "", text[text.index("{", text.index(".entry")) :]).split(";"):
            labels = re.findall(r"(\S+):", statement)
            self.labels |= dict.fromkeys(labels, len(self.code))
            words = re.findall(r"[^\s,{}]+", re.sub(r"\S+:", "", statement)) or ["."]
            guard = words.pop(0)[1:] if words[0].startswith("@") else None
            if words[0] == ".branchtargets":
                self.tables[labels[-1]] = words[1:]
            elif not words[0].startswith("."):
                self.code.append((guard, words[0].split("."), words[1:]))

    def run(self, blocks, width, parameters, arrays):
        """`arrays` are the memory that it may touch, as bytes."""
        threads = np.arange(blocks * width, dtype="u8")
        self.registers = {"%ctaid.x": threads // width, "%tid.x": threads % width}
        self.registers |= {"%ntid.x": 0 * threads + width, "kernel_param_0": 0 * threads}
        self.spaces = {
            "param": [(0, np.frombuffer(parameters, "u1"))],
            "global": [(array.ctypes.data, array) for array in arrays],
        }
        places, end = np.zeros(len(threads), int), len(self.code)
        with np.errstate(all="ignore"):
            while (place := places.min()) < end:
                guard, (name, *modes), operands = self.code[place]
                self.active = np.flatnonzero(places == place)
                places[self.active] += 1
                if guard:
                    self.active = self.active[self.read(guard.lstrip("!"), TYPES["pred"]) != ("!" in guard)]
                if name in ("bra", "ret"):
                    places[self.active] = self.labels[operands[0]] if operands else end
                elif name == "brx":
                    targets = np.array([self.labels[label] for label in self.tables[operands[1]]])
                    places[self.active] = targets[self.read(operands[0], TYPES["u32"])]
                else:
                    self.execute(name, modes, operands, [TYPES[mode] for mode in modes if mode in TYPES])

    def execute(self, name, modes, operands, types):
        kind = types[-1]
        if name in ("ld", "st", "atom"):
            return self.access(name, modes, operands, kind)
        if name == "mov" and len(operands) == 3 and operands[2].startswith("%rd"):  # Splits it in two.
            bits = self.read(operands[2], kind)
            return self.write(operands[0], bits & 0xFFFFFFFF), self.write(operands[1], bits >> 32)
        values = [self.read(operand, kind) for operand in operands[1:]]
        if name == "setp":
            unordered = np.isnan(values[0]) | np.isnan(values[1])
            if modes[0] in ("nan", "num"):
                result = unordered == (modes[0] == "nan")
            else:
                result = np.where(unordered, modes[0].endswith("u"), getattr(operator, modes[0][:2])(*values))
        elif name == "cvt":
            result = ROUNDINGS.get(modes[0], np.copy)(values[0])
            if "sat" in modes:
                result = np.nan_to_num(result).clip(0, 1)
            elif kind.kind == "f" and types[0].kind != "f":
                limits = np.iinfo(types[0])
                result = np.nan_to_num(result.astype(np.longdouble)).clip(limits.min, limits.max)
            result = result.astype(types[0])
        elif name == "fma":
            exact = OPERATIONS["mad"](*(value.astype(np.longdouble) for value in values))
            result = exact.astype(kind)
            result = np.where(("rm" in modes) & (result > exact), np.nextafter(result, -np.inf), result)
        elif "wide" in modes:
            kind = np.dtype(f"{kind.kind}{2 * kind.itemsize}")
            addend = [self.read(operand, kind) for operand in operands[3:]]
            result = OPERATIONS[name](*(value.astype(kind) for value in values[:2]), *addend)
        elif "hi" in modes:
            result = (values[0].astype(object) * values[1].astype(object) >> 8 * kind.itemsize).astype(kind)
        else:
            result = OPERATIONS[name](*values)
        self.write(operands[0], result)

    def access(self, name, modes, operands, kind):
        [place] = [operand for operand in operands if "[" in operand]
        base, _, offset = place[1:-1].partition("+")
        for index, operand in enumerate(
            operands[:1] if name == "atom" else [o for o in operands if o != place]
        ):
            addresses = self.read(base, TYPES["s64"]) + int(offset or 0) + index * kind.itemsize
            assert not (addresses % kind.itemsize).any(), "misaligned"
            found, values = np.zeros(len(addresses), bool), np.zeros(len(addresses), kind)
            for start, array in self.spaces["param" if "param" in modes else "global"]:
                cells = array[: len(array) - len(array) % kind.itemsize].view(kind)
                inside = ~found & (start <= addresses) & (addresses < start + cells.nbytes)
                at = (addresses[inside] - start) // kind.itemsize
                values[inside], found = cells[at], found | inside
                if name == "st":
                    cells[at] = self.read(operand, kind)[inside]
                elif name == "atom":
                    assert "add" in modes
                    np.add.at(cells, at, self.read(operands[2], kind)[inside])
            assert found.all(), "out of bounds"
            if name != "st":
                self.write(operand, values)

    def read(self, operand, kind):
        if operand[0] in "%k":  # LLVM may copy a register that holds nothing yet, and never use the copy.
            bits = self.registers.get(operand, self.registers["%tid.x"])[self.active]
        else:
            number = int(operand[2:], 16) if operand[:2] in ("0f", "0d") else int(operand, 0)
            bits = np.full(len(self.active), number % 2**64, "u8")
        return bits != 0 if kind.kind == "b" else bits.astype(f"u{kind.itemsize}").view(kind)

    def write(self, register, values):
        if register not in self.registers:
            self.registers[register] = np.zeros_like(self.registers["%tid.x"])
        self.registers[register][self.active] = (
            values.view(f"u{values.itemsize}") if values.dtype.kind == "f" else values
        )
