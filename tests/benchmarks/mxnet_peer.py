"""Has MXNet fuse one operator in the symbol on standard input, and prints its partitions and seconds."""

import ctypes
import sys
import time

import mxnet
from mxnet.base import _LIB, SymbolHandle, c_str_array, check_call

symbol, result = mxnet.sym.load_json(sys.stdin.read()), SymbolHandle()
ops = c_str_array([sys.argv[1]])
start = time.perf_counter()
check_call(_LIB.MXBuildSubgraphByOpNames(symbol.handle, b"default", 1, ops, ctypes.byref(result)))
seconds = time.perf_counter() - start
# MXNet fails to save some of its own results as JSON.
print("MXNet", mxnet.sym.Symbol(result).debug_str().count("Op:_CachedOp"), seconds)
