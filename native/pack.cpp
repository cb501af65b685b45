#include <cstring>

#include "arrays.h"
#include "values.h"

namespace wavekiln {
namespace {

// A few lists that share their items can unfold into more values than memory holds.
constexpr Py_ssize_t max_items = Py_ssize_t{1} << 22;

wk_packed_value pack_integer(PyObject *object) {
    int overflow;
    const long long number = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (!overflow) return wk_pack_int(number);
    const unsigned long long large = PyLong_AsUnsignedLongLong(object);
    if (PyErr_Occurred()) fail(PyExc_OverflowError, "expected an integer of at most 64 bits");
    return wk_pack_uint(large);
}

wk_packed_value pack_string(PyObject *object) {
    Py_ssize_t size;
    const char *text = PyUnicode_AsUTF8AndSize(object, &size);
    if (!text) throw nb::python_error();
    if (std::memchr(text, 0, size)) fail(PyExc_ValueError, "a string holds a null character");
    return wk_pack_string(text);
}

bool is_instance(PyObject *object, nb::handle type) {
    const int answer = PyObject_IsInstance(object, type.ptr());
    if (answer < 0) throw nb::python_error();
    return answer;
}

class Packer {
public:
    explicit Packer(Arena &arena) : arena_(arena) {}

    wk_packed_value pack(PyObject *object) {
        if (is_array(object)) return wk_pack_tensor(describe_array(object, arena_));
        if (object == Py_None) return wk_pack_null();
        if (PyBool_Check(object)) return wk_pack_bool(object == Py_True);
        if (PyLong_Check(object)) return pack_integer(object);
        if (PyFloat_Check(object)) return wk_pack_float(PyFloat_AS_DOUBLE(object));
        if (PyUnicode_Check(object)) return pack_string(object);
        if (PyTuple_Check(object)) return pack_items(object, WK_CONTAINER_TUPLE);
        return pack_uncommon(object);
    }

private:
    wk_packed_value pack_uncommon(PyObject *object) {
        // Lists and dicts are copied, since they may change while the call runs.
        if (PyList_Check(object))
            return pack_items(arena_.hold(checked(PyList_AsTuple(object))), WK_CONTAINER_LIST);
        if (PyDict_Check(object)) return pack_items(flatten_dict(object), WK_CONTAINER_DICT);
        if (PyBytes_Check(object)) {
            auto *bytes = arena_.allocate<wk_packed_bytes>();
            *bytes = {PyBytes_AS_STRING(object), static_cast<size_t>(PyBytes_GET_SIZE(object))};
            return wk_pack_bytes(bytes);
        }
        if (nb::object number = unwrap_scalar(object)) return pack(number.ptr());
        if (wk_packed_dtype dtype; read_dtype(object, dtype)) return wk_pack_dtype(dtype);
        if (nb::isinstance<wk_packed_device>(object))
            return wk_pack_device(nb::cast<wk_packed_device>(nb::handle(object)));
        if (is_instance(object, imported("ctypes", "c_void_p"))) {
            const nb::object address = nb::handle(object).attr("value");
            if (address.is_none()) return wk_pack_null();
            return wk_pack_pointer(reinterpret_cast<void *>(nb::cast<uintptr_t>(address)));
        }
        if (nb::object array = share_as_array(object)) return pack(arena_.hold(std::move(array)));
        if (PyIndex_Check(object)) return pack(checked(PyNumber_Index(object)).ptr());
        if (is_instance(object, imported("numbers", "Real")))
            return pack(checked(PyNumber_Float(object)).ptr());
        fail(PyExc_TypeError,
             "expected None, a number, string, bytes, array, dtype, device, pointer, tuple, list or "
             "dict, got %s",
             Py_TYPE(object)->tp_name);
    }

    PyObject *flatten_dict(PyObject *dict) {
        nb::list items;
        for (nb::handle pair : checked(PyDict_Items(dict))) items.extend(pair);
        return arena_.hold(checked(PyList_AsTuple(items.ptr())));
    }

    wk_packed_value pack_items(PyObject *tuple, int32_t form) {
        const Py_ssize_t count = PyTuple_GET_SIZE(tuple);
        if (++depth_ > max_container_depth)
            fail(PyExc_ValueError, "containers are cyclic or more than %d deep", max_container_depth);
        if ((item_count_ += count) > max_items)
            fail(PyExc_ValueError, "containers hold more than %zd values; pass an array", max_items);
        auto *items = arena_.allocate<wk_packed_value>(count);
        for (Py_ssize_t index = 0; index < count; index++)
            items[index] = pack(PyTuple_GET_ITEM(tuple, index));
        depth_--;
        auto *container = arena_.allocate<wk_packed_container>();
        *container = {items, count, form};
        return wk_pack_container(container);
    }

    Arena &arena_;
    int depth_ = 0;
    Py_ssize_t item_count_ = 0;
};

}  // namespace

wk_packed_value pack(PyObject *object, Arena &arena) { return Packer(arena).pack(object); }

}  // namespace wavekiln
