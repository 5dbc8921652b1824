"""Compiles a Relax model for this CPU, with matrix products in a usable loop order.

TVM's default leaves them so slow that nothing else about a program could be measured.
"""

from pathlib import Path

import tvm
from tvm import relax, s_tir


def reorder_matmuls(module: tvm.IRModule) -> tvm.IRModule:
    """Moves each product's reduction out of the innermost loop, so that LLVM vectorizes it."""
    schedule = s_tir.Schedule(module)
    for name in module.get_global_vars():
        if name.name_hint.startswith("matmul"):
            schedule.work_on(name.name_hint)
            block = schedule.get_sblock("matmul")
            *_, column, reduction = schedule.get_loops(block)
            schedule.reorder(reduction, column)
            schedule.decompose_reduction(block, reduction)
    return schedule.mod


def export(module: tvm.IRModule, library: Path) -> None:
    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
    with target:
        module = relax.transform.DecomposeOpsForInference()(module)
        module = reorder_matmuls(relax.transform.LegalizeOps()(module))
    tvm.compile(module, target=target).export_library(str(library))
