"""The program that v2-phases.ledger is of. Usage: sample_phases.py MODELS"""

import sys

import numpy as np
import tvm
from tvm.runtime.vm import VirtualMachine

import tvmem

double = VirtualMachine(tvm.runtime.load_module(sys.argv[1]), tvm.cpu())["double"]
with tvmem.tag("model"), tvmem.tag("weights"):
    weights = tvm.runtime.tensor(np.ones(4 << 20, "float32"))
question, answers = tvm.runtime.tensor(np.ones(16384, "float32")), []
double(weights)
for _ in range(40):
    tvmem.phase("answer")
    answers.append(double(question))
    tvmem.phase("log")
    answers[-1].numpy()
