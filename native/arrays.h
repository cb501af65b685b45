// Tensors and dtypes to and from NumPy. Only arrays.cpp sees NumPy's C API.
#pragma once

#include <wk_packed.h>

#include "arena.h"

namespace wavekiln {

void import_numpy();

bool is_array(PyObject *object);

// Whether `object` is a bare, aligned, row-major array of `dtype` that fits the tuple `shape`, in
// which anything but an int stands for an open dim.
bool is_plain_array(PyObject *object, PyObject *dtype, PyObject *shape);

// Shares the array's memory, unless it is byte-swapped or misaligned: then a read-only copy.
const wk_packed_tensor *describe_array(PyObject *array, Arena &arena);

// An array on the memory of a DLPack or buffer object; invalid if `object` is neither.
nb::object share_as_array(PyObject *object);

// As `numpy.asarray`, which also takes DLPack objects.
nb::object convert_to_array(PyObject *object);

// Uninitialised and without gaps. `order` lists the axes from the outermost in memory.
nb::object new_array(wk_packed_dtype dtype, int rank, const int64_t *dims, const int *order);

// A Python bool, int or float for a NumPy scalar; invalid if `object` is not a NumPy scalar.
nb::object unwrap_scalar(PyObject *object);

// Whether `object` is a dtype or a scalar class such as numpy.float32; if so, sets `dtype`.
bool read_dtype(PyObject *object, wk_packed_dtype &dtype);

nb::object make_dtype(wk_packed_dtype dtype);

// An array on the tensor's memory that keeps `owner`, if any, alive.
nb::object view_tensor(const wk_packed_tensor &tensor, nb::handle owner);

// A new C-contiguous array.
nb::object copy_tensor(const wk_packed_tensor &tensor);

}  // namespace wavekiln
