// Reduces a call's arguments to what decides the code, and looks that up.
#include "arrays.h"
#include "function.h"
#include "operator.h"
#include "strided.h"
#include "values.h"

namespace wavekiln {
namespace {

class KeyWriter {
public:
    explicit KeyWriter(const Operator &op) : op_(op) {}

    void add(const Parameter &parameter, const wk_packed_value &value) {
        parameter_ = &parameter;
        if (value.kind == WK_KIND_NULL && (parameter.fallback == Py_None || parameter.role == Role::option))
            return put<char>(WK_KIND_NULL);
        switch (parameter.role) {
            case Role::option: return add_option(value, 0);
            case Role::sizes: return add_sizes(value, 0);
            case Role::arrays:
                if (value.kind != WK_KIND_CONTAINER) refuse("a sequence of arrays", value);
                return add_items(value, 0, [&](const wk_packed_value &item) { add_array(item); });
            case Role::out:
                if (value.kind != WK_KIND_TENSOR) refuse("an array", value);
                [[fallthrough]];
            default: return add_array(value);
        }
    }

    std::string key;

private:
    template <typename T>
    void put(T item) {
        if constexpr (sizeof item == 1) key.push_back(static_cast<char>(item));
        else key.append(reinterpret_cast<const char *>(&item), sizeof item);
    }

    [[noreturn]] void refuse(const char *expected, const wk_packed_value &value) const {
        fail(PyExc_TypeError, "%s: expected %s for '%s', got %s", op_.name.c_str(), expected,
             parameter_->name.c_str(), wk_kind_name(value.kind));
    }

    // Integers with one code fit the same dtypes.
    static char width_code(int64_t number) {
        const uint64_t magnitude = number < 0 ? ~number : number;
        char code = number < 0 ? 8 : 0;
        for (int bits : {7, 8, 15, 16, 31, 32}) code += (magnitude >> bits) != 0;
        return code;
    }

    void add_array(const wk_packed_value &value) {
        put<char>(value.kind);
        if (value.kind == WK_KIND_INT) return put(width_code(value.as.integer));
        if (value.kind == WK_KIND_UINT || value.kind == WK_KIND_FLOAT || value.kind == WK_KIND_BOOL) return;
        if (value.kind != WK_KIND_TENSOR) refuse("an array or a number", value);
        const wk_packed_tensor &tensor = *value.as.tensor;
        if (tensor.rank < 0 || tensor.rank > max_rank) fail(PyExc_ValueError, "a tensor has rank %d", tensor.rank);
        put(tensor.dtype.family);
        put(tensor.dtype.bits);
        if (op_.is_elementwise) return;
        put<char>(tensor.rank);
        for (int axis = 0; axis < tensor.rank; axis++) {
            if (parameter_->role == Role::filters && axis >= 2) put(tensor.dims[axis]);
            if (parameter_->role == Role::squeezed) put<char>(tensor.dims[axis] == 1);
        }
    }

    // A negative size is a marker, such as reshape's -1, or an error.
    void add_sizes(const wk_packed_value &value, int depth) {
        if (value.kind == WK_KIND_CONTAINER)
            return add_items(value, depth, [&](const wk_packed_value &item) { add_sizes(item, depth + 1); });
        if (value.kind != WK_KIND_INT && value.kind != WK_KIND_UINT) refuse("integers", value);
        if (value.kind == WK_KIND_UINT || value.as.integer >= INT32_MAX)
            fail(PyExc_ValueError, "%s: expected sizes below %d for '%s'", op_.name.c_str(), INT32_MAX,
                 parameter_->name.c_str());
        put<char>(value.as.integer < 0 ? WK_KIND_INT : WK_KIND_UINT);
        if (value.as.integer < 0) put(value.as.integer);
    }

    void add_option(const wk_packed_value &value, int depth) {
        if (value.kind == WK_KIND_CONTAINER)
            return add_items(value, depth, [&](const wk_packed_value &item) { add_option(item, depth + 1); });
        put<char>(value.kind);
        switch (value.kind) {
            case WK_KIND_INT:
            case WK_KIND_BOOL:
            case WK_KIND_FLOAT: return put(value.as.integer);
            case WK_KIND_DTYPE: return put(value.as.dtype);
            case WK_KIND_STRING: return key.append(value.as.string).push_back(0);
            default: refuse("a number, string, dtype or tuple", value);
        }
    }

    template <typename Add>
    void add_items(const wk_packed_value &value, int depth, Add add) {
        const wk_packed_container &container = *value.as.container;
        if (container.form == WK_CONTAINER_DICT || depth == 2)
            refuse("a tuple or list, nested at most twice,", value);
        put<char>(WK_KIND_CONTAINER);
        put(container.count);
        for (int64_t index = 0; index < container.count; index++) add(container.items[index]);
    }

    const Operator &op_;
    const Parameter *parameter_ = nullptr;
};

// Python may keep what it sees, so each tensor becomes zeros of its shape that take no memory.
class ExampleUnpacker final : public Unpacker {
    nb::object tensor(const wk_packed_tensor &tensor) override {
        alignas(16) static int64_t zeros[max_rank];
        return view_tensor({zeros, tensor.dims, zeros, tensor.rank, tensor.dtype, false}, {});
    }

    nb::object argument(int64_t) override { fail(PyExc_TypeError, "expected an argument, got a result"); }
};

Kernel compile_kernel(const Operator &op, const wk_packed_value *args) {
    const wk_packed_container values = {args, static_cast<int64_t>(op.parameters.size()), WK_CONTAINER_TUPLE};
    const nb::object examples = ExampleUnpacker().unpack(wk_pack_container(&values));
    const nb::object compile = nb::handle(op.definition).attr("compile");
    PyObject *returned;
    park_at_shutdown([&] { returned = PyObject_CallObject(compile.ptr(), examples.ptr()); });
    const nb::object compiled = checked(returned), code = compiled[0], dtype = compiled[1];
    Kernel kernel{callee_of(code), {}};
    if (!read_dtype(dtype.ptr(), kernel.dtype)) fail(PyExc_TypeError, "expected a kernel and a dtype");
    return kernel;
}

}  // namespace

const Kernel &find_kernel(Operator &op, const wk_packed_value *args) {
    KeyWriter writer(op);
    for (const Parameter &parameter : op.parameters) writer.add(parameter, args[&parameter - op.parameters.data()]);
    const auto entry = op.kernels.find(writer.key);
    if (entry != op.kernels.end()) return entry->second;
    // Entries are never replaced, since another thread may be running one.
    Kernel kernel = compile_kernel(op, args);
    return op.kernels.try_emplace(writer.key, std::move(kernel)).first->second;
}

}  // namespace wavekiln
