"""A graph of `Scalar`s as LLVM's code for a loop that takes sixteen rays at a time.

Each argument is packed as two numbers of 8 bytes: its address, or its value; and the length of its rows. The
number of rays comes last.
"""

import struct
from collections.abc import Iterable
from typing import Literal, NamedTuple

from anerf.kernels.compiling import ENTRY
from anerf.kernels.fusing.scalars import Scalar

LANES = 16
RAYS_IN_A_CHUNK = 512  # Threads share out whole chunks.

# The rays of `rays` and `truths` run along rows. `sums` are [chunks, rows, lanes], and count their rows.
Storage = Literal["rays", "truths", "shared", "number", "sums"]


class Place(NamedTuple):
    """Where a number is read or written."""

    storage: Storage
    argument: int
    row: int


# $ begins the names that belong to one operation, and $ alone is its result.
_TYPES = {"FLOATS": "float", "INTEGERS": "i32", "BYTES": "i8", "FLAGS": "i1"}
_SPLAT = "$one = insertelement FLOATS poison, float $read, i32 0;"
_SPLAT += "$ = shufflevector FLOATS $one, FLOATS poison, INTEGERS zeroinitializer"
_AS_NUMBER = "$ = uitofp FLAGS $is to FLOATS"
_OPERATIONS = {
    "add": "$ = fadd contract FLOATS {0}, {1}",
    "subtract": "$ = fsub contract FLOATS {0}, {1}",
    "multiply": "$ = fmul contract FLOATS {0}, {1}",
    "divide": "$ = fdiv FLOATS {0}, {1}",
    "sqrt": "$ = call FLOATS @llvm.sqrt.v16f32(FLOATS {0})",
    "round": "$ = call FLOATS @llvm.rint.v16f32(FLOATS {0})",
    "less": "$is = fcmp olt FLOATS {0}, {1};" + _AS_NUMBER,
    "not_greater": "$is = fcmp ole FLOATS {0}, {1};" + _AS_NUMBER,
    "select": "$is = fcmp une FLOATS {0}, zeroinitializer; $ = select FLAGS $is, FLOATS {1}, FLOATS {2}",
    "two_to_the": "$n = call INTEGERS @llvm.fptosi.sat.v16i32.v16f32(FLOATS {0});"
    "$biased = add INTEGERS $n, splat (i32 127); $bits = shl INTEGERS $biased, splat (i32 23);"
    "$ = bitcast INTEGERS $bits to FLOATS",
    "exponent": "$bits = bitcast FLOATS {0} to INTEGERS; $biased = lshr INTEGERS $bits, splat (i32 23);"
    "$n = sub INTEGERS $biased, splat (i32 127); $ = sitofp INTEGERS $n to FLOATS",
}
_ROW = "$row = mul i64 %length{argument}, {row}; $index = add i64 $row, %ray;"
_AT = {
    "rays": _ROW + "$at = getelementptr float, ptr %address{argument}, i64 $index;",
    "truths": _ROW + "$at = getelementptr i8, ptr %address{argument}, i64 $index;",
    "shared": "$at = getelementptr float, ptr %address{argument}, i64 {row};",
    "number": "",
    "sums": "$rows = mul i64 %length{argument}, %chunk; $index = add i64 $rows, {row};"
    "$at = getelementptr FLOATS, ptr %address{argument}, i64 $index;",
}
_READ = {
    "rays": "$ = load FLOATS, ptr $at, align 4",
    "truths": "$read = load BYTES, ptr $at, align 1; $ = uitofp BYTES $read to FLOATS",
    "shared": "$read = load volatile float, ptr $at;" + _SPLAT,
    "number": "$double = bitcast i64 %value{argument} to double; $read = fptrunc double $double to float;"
    + _SPLAT,
}
_WRITE = {
    "rays": "store FLOATS {0}, ptr $at, align 4",
    "truths": "$bytes = fptoui FLOATS {0} to BYTES; store BYTES $bytes, ptr $at, align 1",
    "sums": "$old = load FLOATS, ptr $at, align 4; $new = fadd FLOATS $old, {0};"
    "$ = select FLAGS %is_new, FLOATS $new, FLOATS $old; store FLOATS $, ptr $at, align 4",
}
_UNPACK = "$at = getelementptr i64, ptr %packed, i64 {0}; %{1} = load i64, ptr $at;"
# The last rays are taken with some that were already done, so that no lane reads beyond an array.
_LOOP = f"""
define void @{ENTRY}(i64 %first, i64 %end, ptr %packed) {{{{
start:
{{unpacking}}
  %from = mul i64 %first, {RAYS_IN_A_CHUNK}; %beyond = mul i64 %end, {RAYS_IN_A_CHUNK}
  %to = call i64 @llvm.smin.i64(i64 %beyond, i64 %count); %last = sub i64 %count, {LANES}
  br label %rays
rays:
  %next = phi i64 [%from, %start], [%after, %rays]
  %ray = call i64 @llvm.smin.i64(i64 %next, i64 %last); %chunk = udiv i64 %next, {RAYS_IN_A_CHUNK}
  %done = sub i64 %next, %ray; %bits = shl i64 -1, %done; %lanes = trunc i64 %bits to i16
  %is_new = bitcast i16 %lanes to FLAGS
{{body}}
  %after = add i64 %next, {LANES}; %goes_on = icmp slt i64 %after, %to
  br i1 %goes_on, label %rays, label %stop
stop:
  ret void
}}}}
"""


def loop(writes: Iterable[tuple[Place, Scalar]], arguments: int) -> str:
    lines, names = list[str](), dict[Scalar, str]()

    def add(template: str, *operands: object, place: Place | None = None) -> str:
        fields = place._asdict() if place else {}
        lines.append(template.format(*operands, **fields).replace("$", name := f"%v{len(lines)}_"))
        return name

    def named(node: Scalar) -> str:
        # A shared number is read again at each use: kept, it would crowd the rays out of the registers.
        if node not in names or (node.operation == "input" and node.value.storage == "shared"):
            if node.operation == "constant":  # As the bits of a double that a float can hold.
                rounded = struct.unpack("f", struct.pack("f", node.value))[0]
                names[node] = f"splat (float 0x{struct.pack('>d', rounded).hex()})"
            elif node.operation == "input":
                names[node] = add(_AT[node.value.storage] + _READ[node.value.storage], place=node.value)
            elif node.operation in ("same", "with_slope"):
                names[node] = named(node.operands[0])
            else:
                names[node] = add(_OPERATIONS[node.operation], *map(named, node.operands))
        return names[node]

    for at in range(arguments):
        add(_UNPACK + f"%address{at} = inttoptr i64 %value{at} to ptr", 2 * at, f"value{at}")
        add(_UNPACK, 2 * at + 1, f"length{at}")
    add(_UNPACK, 2 * arguments, "count")
    start = len(lines)
    for place, node in writes:
        add(_AT[place.storage] + _WRITE[place.storage], named(node), place=place)
    code = _LOOP.format(unpacking=";".join(lines[:start]), body=";".join(lines[start:])).replace(";", "\n")
    for name, element in _TYPES.items():
        code = code.replace(name, f"<{LANES} x {element}>")
    return code
