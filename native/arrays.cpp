#include "arrays.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <cstring>

namespace wavekiln {
namespace {

constexpr struct {
    wk_packed_dtype dtype;
    int type_number;
} dtypes[] = {
    {{WK_FAMILY_FLOAT, 32}, NPY_FLOAT32},
    {{WK_FAMILY_FLOAT, 64}, NPY_FLOAT64},
    {{WK_FAMILY_FLOAT, 16}, NPY_FLOAT16},
    {{WK_FAMILY_INT, 64}, NPY_INT64},
    {{WK_FAMILY_INT, 32}, NPY_INT32},
    {{WK_FAMILY_INT, 16}, NPY_INT16},
    {{WK_FAMILY_INT, 8}, NPY_INT8},
    {{WK_FAMILY_UINT, 64}, NPY_UINT64},
    {{WK_FAMILY_UINT, 32}, NPY_UINT32},
    {{WK_FAMILY_UINT, 16}, NPY_UINT16},
    {{WK_FAMILY_UINT, 8}, NPY_UINT8},
    {{WK_FAMILY_BOOL, 8}, NPY_BOOL},
    {{WK_FAMILY_COMPLEX, 64}, NPY_COMPLEX64},
    {{WK_FAMILY_COMPLEX, 128}, NPY_COMPLEX128},
    // NumPy has two type numbers for 64-bit integers.
    {{WK_FAMILY_INT, 64}, NPY_LONGLONG},
    {{WK_FAMILY_UINT, 64}, NPY_ULONGLONG},
};

wk_packed_dtype packed_dtype(PyArray_Descr *descriptor) {
    for (const auto &entry : dtypes)
        if (entry.type_number == descriptor->type_num) return entry.dtype;
    fail(PyExc_TypeError, "expected a bool, integer, float or complex dtype, got %S", descriptor);
}

int type_number(wk_packed_dtype dtype) {
    for (const auto &entry : dtypes)
        if (entry.dtype.family == dtype.family && entry.dtype.bits == dtype.bits)
            return entry.type_number;
    fail(PyExc_TypeError, "no dtype has family %d and %d bits", dtype.family, dtype.bits);
}

PyArrayObject *as_array(nb::handle object) { return reinterpret_cast<PyArrayObject *>(object.ptr()); }

bool is_addressable_by_element(PyArrayObject *array) {
    if (!PyArray_ISALIGNED(array) || !PyArray_ISNOTSWAPPED(array)) return false;
    // An aligned complex array can still step by half an element.
    const npy_intp remainder_mask = PyArray_ITEMSIZE(array) - 1;
    for (int axis = 0; axis < PyArray_NDIM(array); axis++)
        if (PyArray_DIM(array, axis) > 1 && (PyArray_STRIDE(array, axis) & remainder_mask))
            return false;
    return true;
}

// On `data` with the tensor's strides, or dense on new memory if `data` is null.
nb::object make_array(const wk_packed_tensor &tensor, void *data) {
    if (tensor.rank < 0 || tensor.rank > NPY_MAXDIMS)
        fail(PyExc_ValueError, "a tensor has rank %d", tensor.rank);
    npy_intp dims[NPY_MAXDIMS], strides[NPY_MAXDIMS];
    const bool strided = data && tensor.strides;
    for (int axis = 0; axis < tensor.rank; axis++) {
        dims[axis] = tensor.dims[axis];
        if (strided) strides[axis] = tensor.strides[axis] * (tensor.dtype.bits / 8);
    }
    nb::object array = checked(PyArray_NewFromDescr(
        &PyArray_Type, PyArray_DescrFromType(type_number(tensor.dtype)), tensor.rank, dims,
        strided ? strides : nullptr, data, data && tensor.writable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
    if (!tensor.data && PyArray_SIZE(as_array(array)))
        fail(PyExc_ValueError, "a tensor that is not empty has no data");
    return array;
}

}  // namespace

void import_numpy() {
    if (_import_array() < 0) throw nb::python_error();
}

bool is_array(PyObject *object) { return PyArray_Check(object); }

bool is_plain_array(PyObject *object, PyObject *dtype, PyObject *shape) {
    if (!PyArray_CheckExact(object)) return false;
    PyArrayObject *array = as_array(object);
    if (reinterpret_cast<PyObject *>(PyArray_DESCR(array)) != dtype || !PyArray_ISCARRAY_RO(array) ||
        PyArray_NDIM(array) != PyTuple_GET_SIZE(shape))
        return false;
    for (int axis = 0; axis < PyArray_NDIM(array); axis++) {
        PyObject *dim = PyTuple_GET_ITEM(shape, axis);
        if (!PyLong_Check(dim)) continue;
        int overflow;
        if (PyLong_AsLongLongAndOverflow(dim, &overflow) != PyArray_DIM(array, axis)) return false;
    }
    return true;
}

const wk_packed_tensor *describe_array(PyObject *object, Arena &arena) {
    PyArrayObject *array = as_array(object);
    const wk_packed_dtype dtype = packed_dtype(PyArray_DESCR(array));
    bool writable = PyArray_ISWRITEABLE(array);
    if (!is_addressable_by_element(array)) {
        const int flags = NPY_ARRAY_CARRAY | NPY_ARRAY_ENSURECOPY | NPY_ARRAY_ENSUREARRAY;
        array = as_array(arena.hold(checked(PyArray_FromArray(array, PyArray_DescrFromType(PyArray_TYPE(array)), flags))));
        writable = false;
    }
    const int rank = PyArray_NDIM(array), size_shift = __builtin_ctz(dtype.bits / 8);
    int64_t *dims = arena.allocate<int64_t>(2 * rank), *strides = dims + rank;
    for (int axis = 0; axis < rank; axis++) {
        dims[axis] = PyArray_DIM(array, axis);
        strides[axis] = PyArray_STRIDE(array, axis) >> size_shift;
    }
    auto *tensor = arena.allocate<wk_packed_tensor>();
    *tensor = {PyArray_DATA(array), dims, strides, rank, dtype, writable};
    return tensor;
}

nb::object share_as_array(PyObject *object) {
    nb::object array;
    const nb::handle source(object);
    if (nb::hasattr(source.type(), "__dlpack__")) {
        // DLPack would drop PyTorch's pending sign.
        if (nb::hasattr(source.type(), "is_neg") && source.attr("is_neg")().ptr() == Py_True)
            fail(PyExc_ValueError, "expected a tensor whose memory holds its values; call resolve_neg()");
        array = imported("numpy", "from_dlpack")(source);
    } else if (PyObject_CheckBuffer(object)) {
        array = checked(PyArray_FROM_O(checked(PyMemoryView_FromObject(object)).ptr()));
    }
    return array && is_array(array.ptr()) ? array : nb::object();
}

nb::object convert_to_array(PyObject *object) {
    const bool is_numpy_input = PyList_Check(object) || PyTuple_Check(object) || PyArray_IsScalar(object, Generic);
    nb::object shared = is_numpy_input ? nb::object() : share_as_array(object);
    return shared ? shared : checked(PyArray_FROM_O(object));
}

nb::object new_array(wk_packed_dtype dtype, int rank, const int64_t *dims, const int *order) {
    npy_intp own_dims[NPY_MAXDIMS], strides[NPY_MAXDIMS];
    npy_uintp stride = dtype.bits / 8;  // NumPy refuses the dims if this wraps
    for (int place = rank; place-- > 0; stride *= dims[order[place]]) {
        own_dims[place] = dims[place];
        strides[order[place]] = static_cast<npy_intp>(stride);
    }
    return checked(PyArray_NewFromDescr(&PyArray_Type, PyArray_DescrFromType(type_number(dtype)), rank,
                                        own_dims, strides, nullptr, 0, nullptr));
}

nb::object unwrap_scalar(PyObject *object) {
    if (!PyArray_IsScalar(object, Generic)) return {};
    if (PyArray_IsScalar(object, Bool)) return nb::bool_(PyObject_IsTrue(object));
    if (PyArray_IsScalar(object, Floating)) return checked(PyNumber_Float(object));
    return checked(PyNumber_Index(object));
}

bool read_dtype(PyObject *object, wk_packed_dtype &dtype) {
    const bool is_scalar_class =
        PyType_Check(object) &&
        PyType_IsSubtype(reinterpret_cast<PyTypeObject *>(object), &PyGenericArrType_Type);
    if (!is_scalar_class && !PyArray_DescrCheck(object)) return false;
    PyArray_Descr *descriptor = nullptr;
    PyArray_DescrConverter(object, &descriptor);
    const nb::object reference = checked(descriptor);
    if (!PyArray_ISNBO(descriptor->byteorder))
        fail(PyExc_TypeError, "expected a dtype in native byte order, got %S", descriptor);
    dtype = packed_dtype(descriptor);
    return true;
}

nb::object make_dtype(wk_packed_dtype dtype) {
    return checked(PyArray_DescrFromType(type_number(dtype)));
}

nb::object view_tensor(const wk_packed_tensor &tensor, nb::handle owner) {
    nb::object array = make_array(tensor, tensor.data);
    if (owner && tensor.data && PyArray_SetBaseObject(as_array(array), owner.inc_ref().ptr()) < 0)
        throw nb::python_error();
    return array;
}

nb::object copy_tensor(const wk_packed_tensor &tensor) {
    if (tensor.strides)
        return checked(PyArray_NewCopy(as_array(view_tensor(tensor, {})), NPY_CORDER));
    nb::object copy = make_array(tensor, nullptr);
    if (tensor.data)
        std::memcpy(PyArray_DATA(as_array(copy)), tensor.data, PyArray_NBYTES(as_array(copy)));
    return copy;
}

}  // namespace wavekiln
