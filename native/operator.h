// An operator of `wk.ops`: its parameters, and its table of compiled kernels.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "callee.h"

namespace wavekiln {

// What an argument is, and how much of it decides the kernel. Numbered as in ops/roles.py.
enum class Role { array, arrays, matrices, filters, squeezed, sizes, option, out };

struct Parameter {
    std::string name;
    Role role;
    PyObject *key;       // the interned name
    PyObject *fallback;  // the default, or null
};

struct Kernel {
    SharedCallee code;
    wk_packed_dtype dtype;  // of the result
};

// All of it is guarded by the GIL.
struct Operator {
    std::string name;
    bool is_elementwise;
    std::vector<Parameter> parameters;
    PyObject *definition;    // has `compile` for a miss and `trace` for traced arguments
    PyObject *traced_types;  // a tuple
    std::unordered_map<std::string, Kernel> kernels;
    Arena references;
};

// operator.cpp
SharedCallee make_operator(nb::handle definition);
nb::object call_operator(Operator &op, PyObject *const *objects, Py_ssize_t count, PyObject *keywords);
[[noreturn]] void fail_with_shapes(PyObject *type, const Operator &op, const wk_packed_value *args,
                                   const char *problem);

// In what follows, `args` has one value per parameter.

// kernel_table.cpp. Checks the arguments' kinds, and calls into Python only on a miss.
const Kernel &find_kernel(Operator &op, const wk_packed_value *args);

// elementwise.cpp. The result is invalid if it went to `out`.
nb::object run_elementwise(const Operator &op, const Kernel &kernel, const wk_packed_value *args, Arena &arena);

// program.cpp
nb::object run_program(const Operator &op, const Kernel &kernel, const wk_packed_value *args, Arena &arena);

}  // namespace wavekiln
