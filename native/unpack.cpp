#include "arrays.h"
#include "values.h"

namespace wavekiln {
namespace {

template <typename T>
const T *non_null(const T *address) {
    if (!address) fail(PyExc_ValueError, "a packed value has a null address");
    return address;
}

}  // namespace

nb::object Unpacker::unpack(const wk_packed_value &value, int depth) {
    switch (value.kind) {
        case WK_KIND_NULL: return nb::none();
        case WK_KIND_INT: return checked(PyLong_FromLongLong(value.as.integer));
        case WK_KIND_UINT: return checked(PyLong_FromUnsignedLongLong(value.as.unsigned_integer));
        case WK_KIND_BOOL: return nb::bool_(value.as.integer != 0);
        case WK_KIND_FLOAT: return checked(PyFloat_FromDouble(value.as.real));
        case WK_KIND_POINTER:
            return imported("ctypes", "c_void_p")(reinterpret_cast<uintptr_t>(value.as.pointer));
        case WK_KIND_DTYPE: return make_dtype(value.as.dtype);
        case WK_KIND_DEVICE: return nb::cast(value.as.device, nb::rv_policy::copy);
        case WK_KIND_CONTAINER: return container(*non_null(value.as.container), depth + 1);
        case WK_KIND_STRING: return checked(PyUnicode_FromString(non_null(value.as.string)));
        case WK_KIND_BYTES: {
            const auto [data, size] = *non_null(value.as.bytes);
            const void *content = size ? non_null(data) : "";
            return checked(PyBytes_FromStringAndSize(static_cast<const char *>(content), size));
        }
        case WK_KIND_ARGUMENT: return argument(value.as.integer);
        case WK_KIND_TENSOR: return tensor(*non_null(value.as.tensor));
    }
    fail(PyExc_TypeError, "a packed value has the unknown type code %d", value.kind);
}

nb::object Unpacker::container(const wk_packed_container &container, int depth) {
    if (depth > max_container_depth)
        fail(PyExc_ValueError, "containers are cyclic or more than %d deep", max_container_depth);
    nb::object items = checked(PyTuple_New(container.count));
    for (int64_t index = 0; index < container.count; index++) {
        nb::object item = unpack(non_null(container.items)[index], depth);
        PyTuple_SET_ITEM(items.ptr(), index, item.release().ptr());
    }
    if (container.form == WK_CONTAINER_TUPLE) return items;
    if (container.form == WK_CONTAINER_LIST) return checked(PySequence_List(items.ptr()));
    if (container.count % 2) fail(PyExc_ValueError, "a packed dict has a key without a value");
    nb::dict dict;
    for (int64_t index = 0; index < container.count; index += 2) {
        PyObject *const *pair = &PyTuple_GET_ITEM(items.ptr(), index);
        if (PyDict_SetItem(dict.ptr(), pair[0], pair[1]) < 0) throw nb::python_error();
    }
    return dict;
}

}  // namespace wavekiln
