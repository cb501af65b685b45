// Runs an operator that is compiled as a whole program, which takes dense tensors and numbers.
#include <algorithm>

#include "arrays.h"
#include "function.h"
#include "operator.h"
#include "strided.h"

namespace wavekiln {
namespace {

size_t count_leaves(const wk_packed_value &value) {
    if (value.kind != WK_KIND_CONTAINER) return 1;
    size_t count = 0;
    for (int64_t index = 0; index < value.as.container->count; index++)
        count += count_leaves(value.as.container->items[index]);
    return count;
}

// A program cannot tell an open dim of 1 from any other, so stacks of matrices are broadcast here.
const wk_packed_tensor *stretched(const wk_packed_tensor *tensor, const Operator &op,
                                  const wk_packed_value *args, Arena &arena) {
    int64_t dims[max_rank];
    std::copy_n(tensor->dims, tensor->rank, dims);
    for (size_t index = 0; index < op.parameters.size(); index++) {
        if (op.parameters[index].role != Role::matrices || args[index].kind != WK_KIND_TENSOR) continue;
        const wk_packed_tensor &other = *args[index].as.tensor;
        for (int back = 3; back <= std::min(tensor->rank, other.rank); back++)
            if (dims[tensor->rank - back] == 1) dims[tensor->rank - back] = other.dims[other.rank - back];
    }
    return std::equal(dims, dims + tensor->rank, tensor->dims) ? tensor : dense_copy(*tensor, dims, arena);
}

void append_inputs(wk_packed_value value, Role role, wk_packed_value *&next, Arena &arena) {
    if (role == Role::option || value.kind == WK_KIND_NULL) return;
    if (value.kind == WK_KIND_CONTAINER) {
        for (int64_t index = 0; index < value.as.container->count; index++)
            append_inputs(value.as.container->items[index], role, next, arena);
    } else if (value.kind == WK_KIND_TENSOR && !is_dense(*value.as.tensor)) {
        *next++ = wk_pack_tensor(dense_copy(*value.as.tensor, value.as.tensor->dims, arena));
    } else if (role != Role::sizes || value.as.integer >= 0) {
        *next++ = value;
    }
}

PyObject *program_error(int status) {
    if (status == WK_PACKED_MEMORY_ERROR) return PyExc_MemoryError;
    return status == WK_PACKED_INPUT_ERROR ? PyExc_IndexError : PyExc_ValueError;
}

}  // namespace

nb::object run_program(const Operator &op, const Kernel &kernel, const wk_packed_value *args, Arena &arena) {
    const Callee &callee = *kernel.code;
    size_t most = 0;
    for (size_t index = 0; index < op.parameters.size(); index++) most += count_leaves(args[index]);
    PythonCall root{callee, nullptr};
    Frame frame(root, 0);
    wk_packed_value *inputs = frame.reserve_arguments(callee, most), *next = inputs + callee.bound_count;
    for (size_t index = 0; index < op.parameters.size(); index++) {
        const Role role = op.parameters[index].role;
        wk_packed_value value = args[index];
        if (role == Role::matrices && value.kind == WK_KIND_TENSOR)
            value.as.tensor = stretched(value.as.tensor, op, args, arena);
        append_inputs(value, role, next, arena);
    }
    wk_packed_call call;
    const int status = frame.run(callee, inputs, static_cast<int32_t>(next - inputs), call);
    const nb::object owner = call.release ? adopt_result(call, callee) : nb::object();
    if (status != WK_PACKED_OK) fail_with_shapes(program_error(status), op, args, call.message);
    if (call.result.kind != WK_KIND_TENSOR) fail(PyExc_TypeError, "expected a program to return a tensor");
    return owner ? view_tensor(*call.result.as.tensor, owner) : copy_tensor(*call.result.as.tensor);
}

}  // namespace wavekiln
